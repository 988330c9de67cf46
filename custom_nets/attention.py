"""Gates for residual blocks. Each starts as the identity, so a pretrained block keeps its activations."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class ChannelWeights(nn.Sequential):
    """Pool, two layers and a sigmoid. Every weight starts at one half."""

    def __init__(self, channels: int, reduction: int = 16):
        hidden = max(8, channels // reduction)
        expand = nn.Conv2d(hidden, channels, 1)
        for parameter in expand.parameters():
            nn.init.zeros_(parameter)
        super().__init__(nn.AdaptiveAvgPool2d(1), nn.Conv2d(channels, hidden, 1), nn.ReLU(), expand, nn.Sigmoid())


class SE(nn.Module):
    """Squeeze and excitation (Hu et al., 2018)."""

    def __init__(self, channels: int):
        super().__init__()
        self.channel_weights = ChannelWeights(channels)

    def forward(self, x: Tensor) -> Tensor:
        return x * (2 * self.channel_weights(x)).to(x.dtype)


class GSAM(nn.Module):
    """A spatial gate guided by channel attention (doi:10.1038/s41598-023-28932-2), with depthwise convolutions."""

    def __init__(self, channels: int):
        super().__init__()
        self.channel_weights = ChannelWeights(channels)
        # The paper's strides are (2, 1) and then (1, 2). Dropping rows and columns sooner gives the same for less.
        self.across = nn.Conv2d(channels, channels, (1, 3), stride=(1, 2), padding=(0, 1), groups=channels)
        self.down = nn.Conv2d(channels, channels, (3, 1), padding=(1, 0), groups=channels)
        for parameter in self.down.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        alpha, (rows, columns) = self.channel_weights(x), x.shape[-2:]
        with torch.autocast("cpu", enabled=False):  # these kernels are up to 30 times slower in bfloat16
            gate = self.across(x[:, :, ::2].float()) * alpha
            gate = self.down(F.interpolate(gate, (rows, gate.shape[-1]), mode="bilinear")) * alpha
            gate = F.interpolate(gate, (rows, columns), mode="bilinear")
        return x * (2 * gate.to(x.dtype).sigmoid())


ATTENTIONS = {"none": nn.Identity, "se": SE, "gsam": GSAM}
