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
        self.across = nn.Conv2d(channels, channels, (1, 3), stride=(2, 1), padding=(0, 1), groups=channels)
        self.down = nn.Conv2d(channels, channels, (3, 1), stride=(1, 2), padding=(1, 0), groups=channels)
        for parameter in self.down.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        alpha, gate = self.channel_weights(x), x.float()
        with torch.autocast("cpu", enabled=False):  # these kernels are up to 30 times slower in bfloat16
            for convolve in (self.across, self.down):
                gate = F.interpolate(
                    convolve(gate) * alpha, x.shape[-2:], mode="bilinear"
                )  # alpha first: half the work
        return x * (2 * gate.to(x.dtype).sigmoid())


ATTENTIONS = {"none": nn.Identity, "se": SE, "gsam": GSAM}
