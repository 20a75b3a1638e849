"""Adapting the denoiser to a lab's own scans, and measuring the gain on scans that it did not see."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from riciannet.api import analyse
from riciannet.errors import InputError, blame
from riciannet.evaluation.comparison import Comparison
from riciannet.io.scan import Scan
from riciannet.methods import load_method
from riciannet.runtime.model_file import ModelFile, find_model
from riciannet.runtime.workers import Workers, usable_cores
from riciannet.training.acquisition import OWN_NOISE_MARGIN
from riciannet.training.images import Image, scan_image
from riciannet.training.lab_scans import LabScan, load_lab_scans
from riciannet.training.pairs import pair_up
from riciannet.training.recipe import Phase, Recipe, Samples, parse_recipe
from riciannet.training.repeats import RepeatBatches, Repeats
from riciannet.training.run import Run, advance, open_state

log = logging.getLogger(__name__)

_MINUTES = 5.0
_RATE = 2e-4
_BATCH = 2
_MOST_PASSES = 12  # over repeats, whose noise the network would otherwise learn by heart
_NOISIEST_CLEAN = 0.04  # of the peak
_TEST_NOISE = 0.05
_TEST_REPEATS = 5


@dataclass(frozen=True)
class Gain:
    """The dB by which the error in a held-out scan's tissue falls, under the first model and the new one."""

    scan: str
    before: float
    after: float


def fine_tune(run: Run, init: str) -> list[Gain]:
    model = find_model(init)
    stages = parse_recipe(ModelFile.load(model, "compact").runs[-1]["recipe"]).stages
    scans, held_out = load_lab_scans(run.data)
    repeated, workers = scans[0].is_repeated, Workers(run.threads or usable_cores())
    log.info(f"Fine-tuning on {'repeated' if repeated else 'clean'} scans, and holding out {len(held_out)}")

    samples, minutes = Samples(), _MINUTES if run.minutes == math.inf else run.minutes
    steps = _MOST_PASSES * sum(scan.volumes.size for scan in scans) / (_BATCH * samples.size**3) if repeated else 0
    phase = Phase(steps=math.ceil(steps), minutes=minutes, batch=_BATCH, learning_rate=_RATE)
    recipe = Recipe("compact", stages, [phase], samples)
    state = open_state(run, recipe)
    if state.step and (
        set(state.images) != {scan.name for scan in scans}
        or state.earlier_runs != ModelFile.load(model, "compact").runs
    ):
        raise InputError(f"{run.folder}: it holds a run on other scans or from another model; choose another folder")

    run = replace(run, minutes=math.inf)  # the phase has the limit, so that the rate falls to zero within it
    if repeated:
        teacher = load_method(model)
        repeats = ([Repeats.prepare(scan, teacher, workers) for scan in group] for group in (scans, held_out))
        is_first = advance(run, recipe, state, next(repeats), next(repeats), RepeatBatches)
    else:
        images = ([_clean_image(scan, workers) for scan in group] for group in (scans, held_out))
        is_first = advance(run, recipe, state, next(images), next(images))
    if not (is_first and run.export):
        return []
    measure = _gain_on_repeats if repeated else _gain_on_clean
    return [Gain(scan.label, *measure(scan, [model, run.folder / "model.rnet"], workers)) for scan in held_out]


def _as_scan(scan: LabScan) -> Scan:
    return Scan(np.nan_to_num(scan.volumes[0], posinf=0).clip(0), (scan.thickness, 1, 1))


def _peak_and_noise(clean: Scan, workers: Workers) -> tuple[float, float]:
    """The noise is a share of the peak."""
    if not clean.voxels.any():
        raise InputError("it is empty")
    peak = float(np.quantile(clean.voxels[clean.voxels > 0], 0.999))
    return peak, analyse(clean, method=None, threads=workers.threads).noise[0].sigma / peak


def _clean_image(scan: LabScan, workers: Workers) -> Image:
    clean = _as_scan(scan)
    with blame(scan.label):
        if (noise := _peak_and_noise(clean, workers)[1]) > _NOISIEST_CLEAN:
            raise InputError(
                f"its noise is {noise:.0%} of its peak, too much for a clean scan. Give repeats as the volumes of "
                "one file, or in files whose names differ only in _run-1, _run-2 and so on"
            )
    return scan_image(scan.name, clean.voxels, clean.voxel_size)


def _gain_on_clean(scan: LabScan, models: list[Path], workers: Workers) -> list[float]:
    clean = _as_scan(scan)
    peak, noise = _peak_and_noise(clean, workers)
    comparison = Comparison([str(model) for model in models], tissue=True, threads=workers.threads)
    percent = 100 * max(_TEST_NOISE, OWN_NOISE_MARGIN * noise)
    noisy, *denoised = (score.psnr for score, _ in comparison.run(clean, peak, percent))
    return [psnr - noisy for psnr in denoised]


def _gain_on_repeats(scan: LabScan, models: list[Path], workers: Workers) -> list[float]:
    methods, errors = [load_method(model) for model in models], np.zeros(1 + len(models))
    for pair in islice(pair_up(scan, workers), _TEST_REPEATS):
        images = pair.noisy, *(pair.denoised(method, True, workers) for method in methods)
        errors += [pair.error(image) for image in images]
    # Chance can take a small error below zero.
    return [-10 * math.log10(max(error / errors[0], 1e-3)) for error in errors[1:]]
