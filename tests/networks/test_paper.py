from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import fft

from riciannet import denoise
from riciannet.networks.dft_convolution import dft_convolve
from riciannet.runtime.model_file import ModelFile
from riciannet.training.checkpoint import Checkpoint
from riciannet.training.images import TrainingImage
from riciannet.training.optimisers.dct_adam import DctAdam
from riciannet.training.recipe import Samples, load_recipe
from riciannet.training.synthesis.slices import SliceBatches
from riciannet.training.tasks import build_task


@pytest.mark.parametrize("size, kernel", [(41, 7), (16, 7), (9, 5)])
def test_the_fourier_route_agrees_with_direct_convolution(size, kernel):
    torch.manual_seed(0)
    image, weight = (
        torch.randn(3, 5, size, size, requires_grad=True),
        torch.randn(4, 5, kernel, kernel, requires_grad=True),
    )
    upstream = torch.randn(3, 4, size, size)
    outputs = dft_convolve(image, weight), torch.nn.functional.conv2d(image, weight, padding="same")
    ours, direct = ([output, *torch.autograd.grad(output, (image, weight), upstream)] for output in outputs)
    torch.testing.assert_close(ours, direct, rtol=1e-4, atol=1e-3)


def test_the_recipe_builds_the_published_network():
    first, second = build_task(load_recipe(Path(__file__).parents[2] / "recipes/paper.toml")).network.stages

    def layers(stage):
        return [tuple(layer.weight.shape[:3]) for layer in stage.modules() if isinstance(layer, torch.nn.Conv2d)]

    wide = [(128, 128, 7)] * 3
    assert layers(first) == [(128, 1, 7), *wide, (1, 128, 7)]
    assert layers(second) == [(64, 1, 3), (128, 64, 7), *wide, (64, 128, 3), (64, 64, 3), (1, 64, 7)]
    assert [sum(isinstance(layer, torch.nn.BatchNorm2d) for layer in stage.modules()) for stage in (first, second)] == [
        4,
        0,
    ]


def test_dct_adam_is_adam_on_the_cosine_coefficients():
    def cosines(kernel):
        return torch.from_numpy(fft.dctn(kernel.detach().numpy(), axes=(2, 3), norm="ortho"))

    torch.manual_seed(0)
    taps = torch.randn(3, 2, 7, 5, requires_grad=True)
    coefficients = cosines(taps).requires_grad_()
    optimisers = DctAdam([taps], 0.1), torch.optim.Adam([coefficients], 0.1)
    for _ in range(5):
        taps.grad = torch.randn_like(taps)
        coefficients.grad = cosines(taps.grad)
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(cosines(taps), coefficients, atol=1e-4, rtol=0)


def test_held_out_slices_are_never_sampled():
    numbered = TrainingImage(
        "numbered", np.arange(10, 20, dtype="i2")[:, None, None] * np.ones((16, 16), "i2"), (1, 1, 1)
    )
    batch = SliceBatches([numbered], Samples(size=16, held_out_slices=[3, 6]), (0, 0), "cpu").at(0, 200)
    assert set((batch.signal * 19 - 10).round().int().flatten().tolist()) == {0, 1, 2, 7, 8, 9}


def test_a_small_one_trains_and_runs_as_a_method(command, head, tmp_path):
    head.save(tmp_path / "data/head.nii", head.clean)
    (tmp_path / "small.toml").write_text(
        """network = "paper"
        stages = [
            { channels = 12, blocks = 3, kernel = 5, batch_norm = true },
            { channels = 8, blocks = 2, features = 8 },
        ]
        phases = [{ stages = 1, steps = 120, batch = 6, learning_rate = 0.01 }, { steps = 30, frozen = 1 }]
        samples = { size = 20, lowest_noise = 0.04, highest_noise = 0.08 }
        optimiser = "dct-adam"
        store_float16 = true"""
    )
    command("train", tmp_path / "small.toml", "--data", tmp_path / "data", "-o", tmp_path, "--threads", 1)
    assert ModelFile.load(tmp_path / "model.rnet", "paper").weights["stages.1.decode.weight"].dtype == np.float16
    assert Checkpoint.load(tmp_path / "checkpoint.pt").weights["stages.0.block.1.num_batches_tracked"] == 120
    assert head.error(denoise(head.noisy, method=tmp_path / "model.rnet")) < 0.85
