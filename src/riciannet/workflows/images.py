"""The image that each role gets of a result."""

from dataclasses import dataclass, replace

import numpy as np

from riciannet.api import Result
from riciannet.scan import Scan
from riciannet.workflows.jobs import Role, Settings
from riciannet.workflows.joined import Joined


@dataclass(frozen=True)
class Images:
    """Of one pair of a joined series. Each has the grid and the header of the scan that it stands for."""

    settings: Settings
    joined: Joined
    result: Result  # this pair's share
    lead: Scan
    partner: Scan | None

    def of_lead(self, role: Role) -> Scan | None:
        """The residual takes the input's memory, so it is to be asked for once."""
        if role == "image":
            return self._image()
        if role == "residual":
            return self.lead.with_map(_subtract_in_place(self.lead.voxels, self._image().voxels))
        if role == "noise_map":
            return self.lead.with_map(self._noise_map())
        if self.joined.phase is not None:
            return self.of_partner()
        return self.result.phase and self.lead.with_map(self.joined.like(self.lead, self.result.phase.voxels))

    def of_partner(self) -> Scan | None:
        if not (self.partner and self.result.phase):
            return None
        phase = self.result.phase.voxels
        values = self.result.image.voxels * np.sin(phase) if self.joined.phase is None else phase
        return self.partner.with_voxels(self.joined.like(self.partner, values))

    def _image(self) -> Scan:
        values = self.result.image.voxels
        if self.partner and self.joined.phase is None:
            values = values * np.cos(self.result.phase.voxels)
        image = self.lead.with_voxels(self.joined.like(self.lead, values))
        if self.settings.keeps_complex and self.lead.phase is not None:
            return replace(image, phase=self.joined.like(self.lead, self.result.phase.voxels))
        return image

    def _noise_map(self) -> np.ndarray:
        sigma = self.joined.like(self.lead, self.result.sigma.voxels)
        if not self.settings.pooled_map:
            return sigma
        channels = 1 if self.lead.phase is None else 2
        return np.median(sigma, tuple(range(3, sigma.ndim)), overwrite_input=True) * np.float32(channels**0.5)


def _subtract_in_place(voxels: np.ndarray, denoised: np.ndarray) -> np.ndarray:
    """The residual, which is zero where data is missing. The input is needed no more, and may be large."""
    residual = voxels if voxels.flags.writeable else voxels.copy("K")
    for noisy, clean in zip(residual.T, denoised.T, strict=True):
        known = np.isfinite(noisy)
        np.subtract(noisy, clean, out=noisy, where=known)
        noisy[~known] = 0
    return residual
