"""Convolutions in 8-bit integers, which x86 processors do twice as fast as fp32. It needs no calibration."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import torch
from torch import Tensor, nn

# Without VNNI, pairs of products are summed in 16 bits, and 255 * 127 * 2 would not fit.
LARGEST_WEIGHT = 63
FEWEST_CHANNELS = 16
LEAST_PRODUCTS = 4_000_000  # for one picture; fewer do not repay the rounding


def has_int8() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx2")) and torch.backends.mkldnn.is_available()


def quantise(network: nn.Module) -> None:
    for layer in network.modules():
        plain = type(layer) is nn.Conv2d and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)
        if plain and min(layer.get_parameter("weight").shape[:2]) >= FEWEST_CHANNELS:
            layer.forward = Int8Convolution(layer)
    for part in (network, *network.children()):  # a classifier is called apart from its locator
        part.forward = partial(_on_one_thread, part.forward)


def _on_one_thread(forward: Callable[..., Any], *inputs: Any) -> Any:
    """The number of threads changes last digits, which rounding would magnify."""
    if (threads := torch.get_num_threads()) == 1:
        return forward(*inputs)
    torch.set_num_threads(1)
    try:
        return forward(*inputs)
    finally:
        torch.set_num_threads(threads)


class Int8Convolution:
    """Takes and gives fp32. The kernel has a scale for each output channel, and each input gets one from its range.

    PyTorch's public quantised layers are deprecated, so these are the operators that ``torch.compile`` uses.
    """

    def __init__(self, layer: Any):
        self.exact, self.bias, self.geometry = layer.forward, layer.bias, (layer.stride, layer.padding, layer.dilation)
        self.groups, self.products = layer.groups, layer.weight.numel() / layer.stride[0] / layer.stride[1]
        self.scales = layer.weight.abs().amax((1, 2, 3)).clamp(min=1e-12) / LARGEST_WEIGHT
        self.zeros = torch.zeros(len(self.scales), dtype=torch.int64)
        self.kernel = (layer.weight / self.scales[:, None, None, None]).round().to(torch.int8).contiguous()
        self._packed: dict[tuple[torch.Size, bool], Tensor] = {}

    def __call__(self, x: Tensor) -> Tensor:
        if self.products * x.shape[2] * x.shape[3] < LEAST_PRODUCTS:
            return self.exact(x)
        rounded, step, zero = _rounded(x)
        if (kernel := self._packed.get(key := (x.shape[1:], bool(zero)))) is None:
            packing = self.kernel, self.scales, 1.0, zero, *self.geometry, self.groups, [1, *x.shape[1:]]
            kernel = self._packed[key] = torch.ops.onednn.qconv_prepack(*packing)
        weights = kernel, self.scales, self.zeros, self.bias, *self.geometry, self.groups
        return torch.ops.onednn.qconv_pointwise.default(
            rounded, step, zero, *weights, 1.0, 0, torch.float32, "none", [], ""
        )


def _rounded(x: Tensor) -> tuple[Tensor, float, int]:
    """Bytes, what one step of them is worth, and which is 0. OpenCV does in one pass what torch does in three."""
    values = x.permute(0, 2, 3, 1).numpy()
    flat = values.reshape(1, -1)
    low, high, *_ = cv2.minMaxLoc(flat)
    step = (max(high, 0) - min(low, 0)) / 255 or 1.0
    zero = round(-min(low, 0) / step)
    rounded = cv2.convertScaleAbs(flat, alpha=1 / step, beta=zero)
    return torch.from_numpy(rounded.reshape(values.shape).transpose(0, 3, 1, 2)), step, zero
