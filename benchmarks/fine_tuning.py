"""The gain of fine-tuning on each repeated scan: python benchmarks/fine_tuning.py FILE... It needs torch."""

import sys
import tempfile
from pathlib import Path

from publish import publish_table

from riciannet.io import split_suffix
from riciannet.training.fine_tuning.tune import fine_tune
from riciannet.training.run import Run

rows = []
for path in map(Path, sys.argv[1:]):
    with tempfile.TemporaryDirectory() as folder:
        (gain,) = fine_tune(Run(path, Path(folder), "default"), "default")
    (before, after), spots = gain.decibels, [f"{share:.0%}" for share in gain.spots_kept]
    rows.append([split_suffix(path)[0], before, after, f"{after - before:+.2f}", *spots])
header = ["Held-out slices of", "`default`", "Fine-tuned", "Gain", "Spots kept by `default`", "Fine-tuned"]
publish_table("benchmarks.md", "fine-tuning", header, rows)
