"""The demo: denoise a generated phantom and draw the result."""

from dataclasses import dataclass
from pathlib import Path

from riciannet.api import analyse
from riciannet.errors import InputError
from riciannet.evaluation.figures import before_and_after
from riciannet.evaluation.metrics import psnr
from riciannet.physics.phantom import head_phantom
from riciannet.physics.simulation import add_noise
from riciannet.workflows.outputs import Outputs

_SIGMA = 15.0


@dataclass(frozen=True)
class Demo:
    true_sigma: float
    found_sigma: float
    psnr_before: float
    psnr_after: float


def run_demo(picture: Path, force: bool) -> Demo:
    if picture.suffix.lower() not in (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".pdf", ".svg"):
        raise InputError(f"{picture}: that is no format that can be drawn here; use .png, .jpg, .tif, .pdf or .svg")
    with Outputs([], force) as outputs:
        outputs.claim(picture)
        clean = head_phantom()
        noisy = add_noise(clean, _SIGMA)
        result = analyse(noisy)
        before, after = (psnr(image, clean, clean.max(), clean > 10) for image in (noisy, result.image))
        middle = clean.shape[2] // 2
        titles = f"Before: {before:.1f} dB", f"After: {after:.1f} dB"
        figure = before_and_after(noisy[..., middle], result.image[..., middle], _SIGMA, titles)
        outputs.write(picture, lambda draft: figure.savefig(draft, dpi=100))
    return Demo(_SIGMA, result.noise[0].sigma, before, after)
