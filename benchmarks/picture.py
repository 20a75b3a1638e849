"""The README's picture, of a real low-field scan: python benchmarks/picture.py"""

from data import load
from publish import publish_figure

from riciannet import analyse
from riciannet.evaluation.figures import before_and_after

repeats, voxel_size = load("repeats/lowfield_t1")
scan, middle = repeats[..., 0], repeats.shape[2] // 2
result = analyse(scan, voxel_size=voxel_size)
(noise,) = result.noise
publish_figure(
    "real-scan.png", before_and_after(scan[..., middle], result.image[..., middle], noise.sigma, ("Before", "After"))
)
print(f"σ {noise.sigma:.1f}, SNR {noise.snr:.0f}")
