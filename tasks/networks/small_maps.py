"""Faster CPU 3 x 3 convolutions on small feature maps, computed as matrix products.

These layers dominate a ResNet's run time on small images, and torch's CPU kernels are slow on them.
Winograd's algorithm (Lavin and Gray, 2016) also needs only a quarter of the multiplications.
"""

from functools import cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor, nn

WINOGRAD_INPUT_SIZES = 2, 4, 8, 16  # float32 only: the transforms would amplify bfloat16 errors
IM2COL_OUTPUT_SIZES = 2, 4
# With fewer channels or images, the transforms cost more time than they save.
MIN_CHANNELS = 128
MIN_BATCH_SIZE = 8


@cache
def _build_winograd_matrices(size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return B, G and A such that the convolution of one padded row x with w is A (G w * B x).

    G is returned as its Kronecker square, which transforms a flattened 3 x 3 kernel.
    """
    input_matrix: NDArray[Any]
    output_matrix: NDArray[Any]
    if size == 2:  # one Karatsuba step
        input_matrix = np.array([[1, 1], [0, 1], [1, 0]])
        kernel_matrix = np.array([[0, 1, 0], [0, -1, 1], [1, -1, 0]])
        output_matrix = np.array([[1, 1, 0], [1, 0, 1]])
    else:  # F(4, 3) on each tile of four outputs, by evaluation at five points and at infinity
        points, tile_count = np.array([0, 1, -1, 2, -0.5]), size // 4
        vandermonde = {n: np.vstack([np.vander(points, n, True), np.eye(n)[-1]]) for n in (3, 4, 6)}
        input_matrix = np.zeros((6, tile_count, size + 2))
        output_matrix = np.zeros((size, 6, tile_count))
        for tile in range(tile_count):
            input_matrix[:, tile, 4 * tile : 4 * tile + 6] = np.linalg.inv(vandermonde[6]).T
            output_matrix[4 * tile : 4 * tile + 4, :, tile] = vandermonde[4].T
        input_matrix = input_matrix[..., 1:-1].reshape(-1, size)
        kernel_matrix = vandermonde[3]
        output_matrix = output_matrix.reshape(size, -1)
    with torch.inference_mode(False):  # the cached tensors are also used in training
        b, g, a = (
            torch.tensor(matrix, dtype=torch.float32)
            for matrix in (input_matrix, np.kron(kernel_matrix, kernel_matrix), output_matrix)
        )
    return b, g, a


class _TransposedMatmul(torch.autograd.Function):
    """`inputs @ kernels.mT`. Autograd's gradient for `kernels` is transposed and needs a copy."""

    @staticmethod
    def forward(ctx: Any, inputs: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(inputs, kernels)
        return torch.bmm(inputs, kernels.mT)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, kernels = ctx.saved_tensors
        return torch.bmm(gradient, kernels), torch.bmm(gradient.mT, inputs)


def _multiply_batch(matrix: Tensor, batch: Tensor) -> Tensor:
    """Compute `matrix @ batch` as many small products, which fit in the CPU cache."""
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch)


def convolve_winograd(maps: Tensor, weight: Tensor) -> Tensor:
    """Compute conv2d(maps, weight, padding=1), up to rounding. Channels-last input is fastest."""
    batch_size, channel_count, size, _ = maps.shape
    b, g, a = _build_winograd_matrices(size)
    row_count, tile_count = len(b), max(size // 4, 1)
    point_count = row_count // tile_count

    inputs = _multiply_batch(b, maps.permute(0, 2, 3, 1).reshape(batch_size, size, -1))
    inputs = _multiply_batch(b, inputs.view(-1, size, channel_count))
    inputs = inputs.view(batch_size, point_count, tile_count, point_count, tile_count, -1)
    inputs = inputs.permute(1, 3, 0, 2, 4, 5).reshape(point_count**2, -1, channel_count)
    kernels = _multiply_batch(g, weight.permute(0, 2, 3, 1).reshape(-1, 9, channel_count))

    product = _TransposedMatmul.apply(inputs, kernels.transpose(0, 1))
    product = product.view(point_count, point_count, batch_size, tile_count, tile_count, -1)
    product = product.permute(2, 0, 3, 1, 4, 5).reshape(batch_size * row_count, row_count, -1)
    outputs = _multiply_batch(a, _multiply_batch(a, product).view(batch_size, row_count, -1))
    return outputs.view(batch_size, size, size, -1).permute(0, 3, 1, 2)


@cache
def _build_im2col_matrix(size: int, stride: int) -> Tensor:
    """Return the 0/1 matrix that gathers each 3 x 3 neighborhood. Rows for padding are zero."""
    indices = np.arange(0, size, stride)[:, None] + np.arange(3)
    one_hot = np.eye(size + 2, dtype=np.float32)[indices, 1:-1]
    with torch.inference_mode(False):
        return torch.tensor(np.einsum("aih,bjw->abijhw", one_hot, one_hot).reshape(-1, size**2))


def convolve_im2col(maps: Tensor, weight: Tensor, stride: int) -> Tensor:
    """Compute conv2d(maps, weight, stride=stride, padding=1) as one matrix product."""
    batch_size, channel_count, size, _ = maps.shape
    pixels = maps.permute(0, 2, 3, 1).reshape(batch_size, -1, channel_count)
    patches = _multiply_batch(_build_im2col_matrix(size, stride).to(maps.dtype), pixels)
    patches = patches.view(batch_size, size // stride, size // stride, -1)
    return F.linear(patches, weight.permute(0, 2, 3, 1).flatten(1)).permute(0, 3, 1, 2)


class SmallMapConv2d(nn.Conv2d):
    """A padded 3 x 3 convolution without bias that uses matrix products on small CPU inputs."""

    @classmethod
    def from_conv2d(cls, layer: nn.Conv2d) -> "SmallMapConv2d":
        """Return a layer with the same weight `Parameter`. No random number is drawn."""
        replacement = cls(
            layer.in_channels,
            layer.out_channels,
            kernel_size=3,
            stride=layer.stride[0],
            padding=1,
            bias=False,
            device="meta",
        )
        replacement.weight = layer.weight
        return replacement.train(layer.training)

    def forward(self, input: Tensor) -> Tensor:
        batch_size, _, height, width = input.shape
        if input.is_cpu and height == width and batch_size >= MIN_BATCH_SIZE:
            stride = self.stride[0]
            if (
                stride == 1
                and height in WINOGRAD_INPUT_SIZES
                and not torch.is_autocast_enabled("cpu")
            ):
                return convolve_winograd(input, self.weight)
            if height / stride in IM2COL_OUTPUT_SIZES:
                return convolve_im2col(input, self.weight, stride)
        return super().forward(input)


def replace_convolutions(model: nn.Module) -> None:
    """Replace the eligible layers of `model` with `SmallMapConv2d`, in place.

    The state-dict keys, the `Parameter` objects and their order are unchanged.
    """
    for parent in list(model.modules()):
        for name, layer in parent.named_children():
            if type(layer) is nn.Conv2d and _is_replaceable(layer):
                parent.add_module(name, SmallMapConv2d.from_conv2d(layer))


def _is_replaceable(layer: nn.Conv2d) -> bool:
    return (
        layer.kernel_size == (3, 3)
        and layer.stride in ((1, 1), (2, 2))
        and layer.padding == (1, 1)
        and layer.padding_mode == "zeros"
        and layer.dilation == (1, 1)
        and layer.groups == 1
        and layer.bias is None
        and layer.in_channels >= MIN_CHANNELS
        # A new module would not run this layer's hooks, such as that of `spectral_norm`.
        and not (layer._forward_pre_hooks or layer._forward_hooks or layer._backward_hooks)
    )
