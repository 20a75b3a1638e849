"""Adapting the denoiser to a lab's own scans, and measuring the gain on scans that it did not see."""

import logging
import math
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from riciannet.api import analyse
from riciannet.errors import InputError, blame
from riciannet.evaluation.comparison import Comparison
from riciannet.evaluation.spots import contrast_kept
from riciannet.methods import load_method
from riciannet.runtime.model_file import ModelFile, find_model
from riciannet.runtime.workers import Workers, usable_cores
from riciannet.scan import Scan
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.fine_tuning.lab_scans import LabScan, load_lab_scans
from riciannet.training.fine_tuning.pairs import pair_up
from riciannet.training.fine_tuning.repeats import RepeatBatches, Repeats
from riciannet.training.images import TrainingImage, scan_image
from riciannet.training.recipe import Phase, Recipe, Samples, parse_recipe
from riciannet.training.run import Run, advance, open_state
from riciannet.training.synthesis.acquisition import OWN_NOISE_MARGIN

log = logging.getLogger(__name__)

_MINUTES = 5.0
_RATE = 2e-4
_BATCH = 2
_FROZEN = 0.25
_MOST_PASSES = 12  # over repeats, whose noise the network would otherwise learn by heart
_NOISIEST_CLEAN = 0.04  # of the peak
_TEST_NOISE = 0.05
_TEST_REPEATS = 5


@dataclass(frozen=True)
class Gain:
    """What the first model and the new one do to a held-out scan."""

    scan: str
    decibels: list[float]  # by which the error in its tissue falls
    spots_kept: list[float]


def fine_tune(run: Run, init: str) -> list[Gain]:
    model = find_model(init)
    history = ModelFile.load(model, "compact").runs
    scans, held_out = load_lab_scans(run.data)
    repeated, workers = scans[0].is_repeated, Workers(run.threads or usable_cores())
    log.info(f"Fine-tuning on {'repeated' if repeated else 'clean'} scans, and holding out {len(held_out)}")

    # A resumed run keeps its network, though a later release may ship another under the same name.
    earlier = parse_recipe(Checkpoint.load(run.checkpoint).recipe if run.checkpoint.exists() else history[-1]["recipe"])
    samples = Samples(signed_share=earlier.samples.signed_share)
    minutes = _MINUTES if run.minutes == math.inf else run.minutes
    steps = _MOST_PASSES * sum(scan.volumes.size for scan in scans) / (_BATCH * samples.size**3) if repeated else 0
    phase = Phase(steps=math.ceil(steps), minutes=minutes, batch=_BATCH, learning_rate=_RATE, frozen=_FROZEN)
    recipe = Recipe("compact", earlier.stages, [phase], samples)
    state = open_state(run, recipe)
    is_descended = state.earlier_runs == history[: len(state.earlier_runs)] != []
    if state.step and not (is_descended and set(state.images) == {scan.name for scan in scans}):
        raise InputError(f"{run.folder}: it holds a run on other scans or from another model; choose another folder")

    run = replace(run, minutes=math.inf)  # the phase has the limit, so that the rate falls to zero within it
    if repeated:
        teacher = load_method(model)
        repeats = [Repeats.prepare(scan, teacher, workers) for scan in scans + held_out]
        is_first = advance(run, recipe, state, repeats[: len(scans)], repeats[len(scans) :], RepeatBatches)
    else:
        images = [_clean_image(scan, workers) for scan in scans + held_out]
        is_first = advance(run, recipe, state, images[: len(scans)], images[len(scans) :])
    if not (is_first and run.export):
        return []
    return [_measure(scan, [str(model), str(run.folder / "model.rnet")], workers) for scan in held_out]


def _measure(scan: LabScan, models: list[str], workers: Workers) -> Gain:
    image = _as_scan(scan)
    if scan.is_repeated:
        decibels = _gain_on_repeats(scan, models, workers)
    else:
        peak, noise = _peak_and_noise(image, workers)
        level = max(_TEST_NOISE, OWN_NOISE_MARGIN * noise)
        comparison = Comparison(models, foreground=True, threads=workers.threads)
        (noisy, voxels), *denoised = comparison.run(image, peak, 100 * level)
        image, decibels = image.with_voxels(voxels), [score.psnr - noisy.psnr for score, _ in denoised]
    return Gain(scan.label, decibels, [contrast_kept(image, model, workers.threads) for model in models])


def _as_scan(scan: LabScan) -> Scan:
    return Scan(np.nan_to_num(scan.volumes[0].T, posinf=0).clip(0), (1, 1, scan.thickness))


def _peak_and_noise(clean: Scan, workers: Workers) -> tuple[float, float]:
    """The noise is a share of the peak."""
    if not clean.voxels.any():
        raise InputError("it is empty")
    peak = float(np.quantile(clean.voxels[clean.voxels > 0], 0.999))
    return peak, analyse(clean, method=None, threads=workers.threads).noise[0].sigma / peak


def _clean_image(scan: LabScan, workers: Workers) -> TrainingImage:
    clean = _as_scan(scan)
    with blame(scan.label):
        if (noise := _peak_and_noise(clean, workers)[1]) > _NOISIEST_CLEAN:
            raise InputError(
                f"its noise is {noise:.0%} of its peak, too much for a clean scan. Give repeats as the volumes of "
                "one file, or in files whose names differ only in _run-1, _run-2 and so on"
            )
    return scan_image(scan.name, clean.voxels.T, clean.voxel_size[::-1])


def _gain_on_repeats(scan: LabScan, models: list[str], workers: Workers) -> list[float]:
    methods, errors = [load_method(model) for model in models], np.zeros(1 + len(models))
    for pair in islice(pair_up(scan, workers), _TEST_REPEATS):
        images = pair.noisy, *(pair.denoised(method, True, workers) for method in methods)
        errors += [pair.error(image) for image in images]
    # Chance can take a small error below zero.
    return [-10 * math.log10(max(error / errors[0], 1e-3)) for error in errors[1:]]
