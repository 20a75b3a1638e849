"""From a method's result to the image's own units."""

import numpy as np

from riciannet.errors import InputError
from riciannet.methods.series import Member
from riciannet.physics.noise import expected_magnitude

_SLICES = 16


def restore(member: Member, keep_bias: bool, strength: float = 1.0) -> None:
    """Missing voxels come back as they were, and so does the share of the noise that `strength` leaves."""
    volume, noise, out = member
    if not np.isfinite(out).all():
        raise InputError("the method gave values that are not finite")
    limits = 0 if noise.coils else -np.inf, volume.highest
    for start in range(0, len(out) if strength < 1 else 0, _SLICES):
        region = slice(start, min(start + _SLICES, len(out))), slice(0, out.shape[1]), slice(0, out.shape[2])
        result = out[region].clip(limits[0], limits[1] / volume.peak)
        expected = result if keep_bias else expected_magnitude(result, noise.sigma(region), noise.coils)
        out[region] = result + (1 - strength) * (volume.read(region)[0] - expected)
    out *= volume.peak
    np.clip(out, *limits, out=out)
    if not volume.valid.all():
        np.copyto(out, volume.voxels, where=~volume.valid)
