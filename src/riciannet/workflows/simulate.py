"""A clean file in, a noisy one out."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.io import check_fit, paths_written, read_on_grid, read_scan, source_files, write_scan
from riciannet.physics.simulation import add_noise, central_gain
from riciannet.pipeline.magnitude import require_magnitude
from riciannet.workflows.outputs import Outputs


@dataclass(frozen=True)
class Simulation:
    sigma: float | tuple[float, ...] | Path | None
    percent: float  # of the image's maximum; used where there is no `sigma`
    coils: int
    band: tuple[float, float, float]
    varying: float
    seed: int


def simulate_file(source: Path, target: Path, noise_map: Path | None, simulation: Simulation, force: bool) -> None:
    inputs = [file for path in (source, simulation.sigma) if isinstance(path, Path) for file in source_files(path)]
    with Outputs(inputs, force) as outputs:
        outputs.claim(*paths_written(target), *(paths_written(noise_map) if noise_map else []))
        scan = read_scan(source)
        outputs.claim(*check_fit(scan, target))
        clean = scan.voxels
        given = read_on_grid(simulation.sigma, scan) if isinstance(simulation.sigma, Path) else simulation.sigma
        if given is None:
            given = simulation.percent / 100 * float(clean.max(where=np.isfinite(clean), initial=0))
        gain = central_gain(clean.shape, simulation.varying)
        if not isinstance(given, tuple):
            sigma = (np.transpose(given) * gain.T).T  # transposed, a map of one volume broadcasts over a series
        elif len(given) == len(scan.labels):
            sigma = np.multiply.outer(gain, np.array(given, np.float32)).reshape(clean.shape)
        else:
            raise InputError(f"{source}: sigma has {len(given)} numbers for {len(scan.labels)} volumes")
        with blame(source):
            require_magnitude(np.atleast_3d(clean).reshape(*clean.shape[:2], -1).T, None)
            noisy = add_noise(clean, sigma, coils=simulation.coils, band=simulation.band, seed=simulation.seed)
        outputs.write(target, partial(write_scan, scan.with_voxels(noisy)))
        if noise_map:
            outputs.write(noise_map, partial(write_scan, scan.with_map(sigma.astype(np.float32, copy=False))))
