"""The gain of fine-tuning on repeated scans of people: python benchmarks/fine_tuning.py. It needs torch."""

import math
import tempfile
from pathlib import Path

from data import find
from measure import TINY
from publish import publish_table

from riciannet.io import split_suffix
from riciannet.training.fine_tuning.tune import fine_tune
from riciannet.training.run import Run

rows = []
for path in (find(f"repeats/{name}")[0] for name in ("lowfield_t1", "pelvis_b0", "spine_epi")[: 1 if TINY else None]):
    with tempfile.TemporaryDirectory() as folder:
        (gain,) = fine_tune(Run(path, Path(folder), "default", 0.001 if TINY else math.inf), "default")
    (before, after), spots = gain.decibels, [f"{share:.0%}" for share in gain.spots_kept]
    rows.append([split_suffix(path)[0], before, after, f"{after - before:+.2f}", *spots])
header = ["Held-out slices of", "`default`", "Fine-tuned", "Gain", "Spots kept by `default`", "Fine-tuned"]
publish_table("benchmarks.md", "fine-tuning", header, rows)
