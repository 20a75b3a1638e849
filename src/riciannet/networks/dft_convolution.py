"""A wide 2-D convolution as matrix products in the Fourier domain, which trains large kernels faster on a CPU."""

from functools import cache

import numpy as np
import torch
from torch import Tensor, nn

_WORTHWHILE = 32 * 32 * 5 * 5  # weights; below this the transforms cost more than they save


class DftConv2d(nn.Conv2d):
    """`nn.Conv2d` with zero padding that keeps the size. It takes the Fourier route only while training on a CPU."""

    def __init__(self, inputs: int, outputs: int, kernel: int, bias: bool = True) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, bias=bias)

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and input.is_cpu):
            return super().forward(input)
        # Batch normalisation and ReLU are several times slower unless values and gradients share this layout.
        input = _channels_last(input)
        if input.requires_grad:
            input.register_hook(_channels_last)
        if input.shape[2] != input.shape[3] or self.kernel_size[0] < 5 or self.weight.numel() < _WORTHWHILE:
            return _channels_last(super().forward(input))
        output = _channels_last(dft_convolve(input, self.weight))
        return output if self.bias is None else output.add_(self.bias[:, None, None].to(output.dtype))


def _channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def dft_convolve(image: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(image, weight, padding="same")` for square images and odd kernels."""
    batch, inputs, size, _ = image.shape
    outputs, _, kernel, _ = weight.shape
    rows, columns, back_rows, back_columns, real_taps, imaginary_taps = _matrices(size, kernel)
    half = len(columns)

    # Complex numbers are pairs of rows. With pixels as the leading axes, every step is one large real product.
    spectrum = rows @ image.permute(2, 3, 0, 1).reshape(size, -1)
    spectrum = torch.bmm(columns, spectrum.view(half, 2 * size, -1)).view(-1, 2 * batch, inputs)
    taps = weight.permute(2, 3, 1, 0).reshape(kernel**2, -1)
    by_real, by_imaginary = (
        torch.bmm(spectrum, (part @ taps).view(-1, inputs, outputs)).view(-1, 2, batch, outputs)
        for part in (real_taps, imaginary_taps)
    )
    product = torch.addcmul(by_real, by_imaginary.flip(1), by_real.new_tensor([-1, 1]).view(2, 1, 1))
    result = torch.bmm(back_columns, product.view(half, -1, batch * outputs))
    return (back_rows @ result.view(2 * half, -1)).view(size, size, batch, outputs).permute(2, 3, 0, 1)


@cache
def _matrices(size: int, kernel: int) -> list[Tensor]:
    period = size + kernel // 2  # the zeros past one end also pad the other
    row_frequencies, column_frequencies = np.arange(period // 2 + 1), np.arange(period)

    def waves(frequencies: np.ndarray, positions: np.ndarray) -> np.ndarray:
        return np.exp(-2j * np.pi * np.outer(frequencies, positions) / period)

    row, column = waves(row_frequencies, np.arange(size)), waves(column_frequencies, np.arange(size))
    rows = np.stack([row.real, row.imag], 1).reshape(-1, size)
    columns = np.stack([np.hstack([column.real, -column.imag]), np.hstack([column.imag, column.real])], 1)
    columns = np.tile(columns.reshape(2 * period, 2 * size), (len(row), 1, 1))
    # A real image needs only half the row frequencies; each stands for its mirror image too.
    doubled = np.where(2 * row_frequencies % period == 0, 1, 2).repeat(2)
    offsets = kernel // 2 - np.arange(kernel)
    taps = np.kron(waves(row_frequencies, offsets), waves(column_frequencies, offsets))
    matrices = rows, columns, rows.T * doubled / period, columns.transpose(0, 2, 1) / period, taps.real, taps.imag
    return [torch.tensor(matrix, dtype=torch.float32).contiguous() for matrix in matrices]
