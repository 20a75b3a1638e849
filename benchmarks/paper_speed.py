"""The speed of the paper's parts: python benchmarks/paper_speed.py

It needs torch. The baseline is compared with the closed `bm3d` package, which you must install yourself.
"""

from functools import partial

import bm3d
import torch
from measure import SIGMA, TINY, best_time, noisy_phantom

from riciannet import denoise
from riciannet.networks.dft_convolution import dft_convolve

image = torch.randn(1 if TINY else 32, 128, 41, 41).contiguous(memory_format=torch.channels_last).requires_grad_()
weight = torch.randn(128, 128, 7, 7, requires_grad=True)


def train_layer(convolve, bfloat16):
    with torch.autocast("cpu", torch.bfloat16, bfloat16):
        output = convolve(image, weight)
    output.backward(output.detach())


for bfloat16 in (False,) if TINY else (False, True):
    routes = partial(torch.nn.functional.conv2d, padding=3), dft_convolve
    direct, fourier = (best_time(partial(train_layer, convolve, bfloat16))[0] for convolve in routes)
    print(f"7x7 layer, {bfloat16=}: direct {direct:.3f} s, Fourier {fourier:.3f} s: {direct / fourier:.1f} x")

plane = noisy_phantom((40, 48, 9) if TINY else (181, 217, 9))[..., 4]
runs = {method: partial(denoise, plane, sigma=SIGMA, method=method) for method in ("paper", "unlm", "bm3d-nide-vst")}
for name, work in (runs | {"the bm3d package": partial(bm3d.bm3d, plane, SIGMA)}).items():
    print(f"{name:20} {best_time(work)[0]:.2f} s a slice")
