"""Each repeat with the mean of other repeats, against which an error can be measured without a clean image."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from riciannet.errors import InputError, blame
from riciannet.methods import Method
from riciannet.methods.series import Member
from riciannet.noise import estimate
from riciannet.noise.description import Noise
from riciannet.noise.estimator import load_estimator
from riciannet.physics.tissue import find_tissue
from riciannet.pipeline.restore import restore
from riciannet.runtime.workers import Workers
from riciannet.training.fine_tuning.alignment import align, find_changes
from riciannet.training.fine_tuning.lab_scans import LabScan
from riciannet.volume import Volume

_MOST_REFERENCES = 4


@dataclass(frozen=True)
class Pair:
    """Its images are shares of the volume's peak."""

    volume: Volume
    noise: Noise
    noisy: np.ndarray
    target: np.ndarray  # the mean of the references: other repeats
    references: int
    trusted: np.ndarray  # where the target shows what the input does
    tissue: np.ndarray

    def denoised(self, method: Method, keep_bias: bool, workers: Workers) -> np.ndarray:
        out = np.zeros_like(self.noisy)
        member = Member(self.volume, self.noise, out)
        method([member], keep_bias, workers)
        restore(member, keep_bias)
        return np.where(self.volume.valid, out / self.volume.peak, self.noisy)

    def error(self, image: np.ndarray) -> float:
        """The sum of squares in tissue, less the part that is the target's own noise."""
        where = self.trusted & self.tissue
        total, of_noisy = (np.square(one - self.target).sum(where=where, dtype=float) for one in (image, self.noisy))
        return float(total - of_noisy / (1 + self.references))


def pair_up(scan: LabScan, workers: Workers) -> Iterator[Pair]:
    with blame(scan.label):
        volumes = [Volume.prepare(voxels, None, scan.thickness) for voxels in scan.volumes]
        if not all(volume.peak for volume in volumes):
            raise InputError("it has an empty volume")
        for number, volume in enumerate(volumes):
            references = (volumes[number + 1 :] + volumes[:number])[:_MOST_REFERENCES]
            noisy = volume.read(...)[0]
            tissue = find_tissue(noisy, volume.valid)
            aligned = [align(reference.read(...)[0], noisy, tissue) for reference in references]
            if (found := estimate([volume], None, load_estimator(), workers)) is None:
                raise InputError("too few of its voxels lie together to tell noise from detail")
            noise = found[0][0]
            if min(np.std((one - noisy)[tissue]) for one in aligned) < 0.2 * np.median(noise.levels):
                raise InputError("two of its volumes hold the same noise, so they are copies and not repeats")
            target = np.mean(aligned, 0)
            known = np.all([one.valid for one in (volume, *references)], 0)
            trusted = known & ~find_changes(noisy, target, tissue)
            yield Pair(volume, noise, noisy, target, len(references), trusted, tissue)
