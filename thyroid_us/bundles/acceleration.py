"""Make a loaded network faster to run. It needs no compiler, and leaves a network that can no longer be trained."""

from collections.abc import Callable
from copy import deepcopy
from functools import cache, partial
from itertools import pairwise
from typing import Any

import torch
from timm.layers import SplitAttn
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from custom_nets import ResNeStBlock
from custom_nets.features import captured
from thyroid_us.bundles.int8 import has_int8, quantise

# In these, a norm that is declared right after a convolution is also applied right after it.
IN_ORDER = (nn.Sequential, nn.ModuleDict, ResNeStBlock, SplitAttn, BasicBlock, Bottleneck)
FOLD_ERROR = 1e-3
WEIGHTED = (nn.Conv2d, nn.Linear, nn.LayerNorm, nn.BatchNorm2d, nn.GroupNorm)


def has_native_bfloat16() -> bool:
    """Elsewhere bfloat16 is many times slower than fp32."""
    features = torch.cpu.get_capabilities()
    return bool(features.get("avx512_bf16") or features.get("amx_bf16"))


def accelerate(network: nn.Module, example: Tensor, device: torch.device, amp: bool, int8: bool = False) -> nn.Module:
    """A copy whose norms are folded into their convolutions, if that gives the same on ``example``.

    With ``amp``, our own networks run those convolutions in 16 bits. Heads and gates stay in fp32. ``int8`` takes
    its place on the processors that have it.
    """
    folded, convolutions = deepcopy(network), []
    for parent in [module for module in folded.modules() if isinstance(module, IN_ORDER)]:
        for (name, layer), (norm_name, norm) in pairwise(list(parent.named_children())):
            # Subclasses do more: timm's pad by themselves, or hold a ReLU.
            if type(layer) is nn.Conv2d and type(norm) is nn.BatchNorm2d and norm.track_running_stats:
                convolutions.append(fuse_conv_bn_eval(layer, norm))
                setattr(parent, name, convolutions[-1])
                setattr(parent, norm_name, nn.Identity())
    if not convolutions or not _agree(network, folded, example):
        return network
    folded.to(device)
    ours = type(network).__module__.startswith("custom_nets")
    if int8 and device.type == "cpu" and has_int8():
        quantise(folded)
    elif amp and ours and (device.type == "cuda" or has_native_bfloat16()):
        for layer in convolutions:
            layer.to(torch.float16 if device.type == "cuda" else torch.bfloat16)
        mix_precisions(folded)
    return folded


@torch.inference_mode()
def _agree(network: nn.Module, folded: nn.Module, example: Tensor) -> bool:
    with captured(network) as expected, captured(folded) as found:
        expected.append(network(example))
        found.append(folded(example))
    return all((one - other).norm() <= FOLD_ERROR * one.norm() for one, other in zip(expected, found, strict=True))


def mix_precisions(network: nn.Module) -> None:
    """Let each layer run in the precision of its weights."""
    for module in network.modules():
        if isinstance(module, WEIGHTED) and module.weight is not None:
            precision = module.weight.dtype
            packs = type(module) is nn.Conv2d and precision == torch.bfloat16
            cast = partial(_in_precision, _packed(module) if packs else module.forward, precision)
            module.forward = cast  # type: ignore[method-assign]  # a hook would be slower


def _packed(layer: Any) -> Callable[[Tensor], Tensor]:
    """``conv2d`` reorders the kernel for oneDNN in every call. These are the operators that ``torch.compile`` uses."""
    geometry, bias = (layer.padding, layer.stride, layer.dilation, layer.groups), layer.bias
    convolve = torch.ops.mkldnn._convolution_pointwise.default

    @cache
    def kernel(shape: torch.Size) -> Tensor:
        return torch.ops.mkldnn._reorder_convolution_weight(layer.weight, *geometry, [2, *shape])

    return lambda x: convolve(x, kernel(x.shape[1:]), bias, *geometry, "none", [], "")


def _in_precision(forward: Callable[[Tensor], Tensor], precision: torch.dtype, x: Tensor) -> Tensor:
    return forward(x if x.dtype == precision else x.to(precision))
