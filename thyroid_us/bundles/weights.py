"""Store and load a bundle's plain state dict."""

from pathlib import Path

import torch
from torch import nn

from custom_nets.out_of_distribution import OutOfDistributionDetector
from thyroid_us.bundles.acceleration import accelerate
from thyroid_us.bundles.folders import DETECTOR, WEIGHTS, read_metadata
from thyroid_us.errors import UsageError
from thyroid_us.storage import replacing


def load_weights(
    network: nn.Module,
    root: str | Path,
    example: torch.Tensor,
    device: str | torch.device,
    amp: bool = True,
    int8: bool = False,
) -> nn.Module:
    """The network, ready for inference on inputs like ``example``."""
    load_state(network, root)
    if layers := read_metadata(root).get("feature_layers"):
        network.feature_layers = layers
    return on_device(accelerate(network.eval().requires_grad_(False), example, torch.device(device), amp, int8), device)


def load_state(network: nn.Module, root: str | Path, part: str = "") -> None:
    """Load all of the network, or of its submodule ``part``, strictly: untrained weights must never be used."""
    path = Path(str(root)) / WEIGHTS
    state = _read_state(path)
    try:
        if part:
            state = {name.removeprefix(f"{part}."): state[name] for name in state if name.startswith(f"{part}.")}
        network.get_submodule(part).load_state_dict(state)
    except (RuntimeError, TypeError) as error:
        raise UsageError(f"{path}: the weights do not match the network. {str(error)[:300]}") from error


def load_detector(root: str | Path) -> OutOfDistributionDetector | None:
    """None for a run that has not finished."""
    if not read_metadata(root)["knows_its_data"]:
        return None
    return OutOfDistributionDetector.from_state(**_read_state(Path(str(root)) / DETECTOR))


def _read_state(path: Path) -> dict[str, torch.Tensor]:
    if not path.is_file():
        raise UsageError(f"{path}: the weights are missing")
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except Exception as error:
        raise UsageError(f"{path}: the weights are damaged, or not a plain state dict") from error


def save_weights(network: nn.Module, root: Path) -> None:
    """Kernels are stored in fp16. Vectors stay fp32: they are small, and variances may not fit."""
    state = {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().contiguous()
        for name, tensor in network.state_dict().items()
    }
    with replacing(root / WEIGHTS) as file:
        torch.save(state, file)


def on_device(network: nn.Module, device: str | torch.device) -> nn.Module:
    return network.to(device=device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def choose_device(name: str | None = None) -> torch.device:
    if name is None:
        return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError) as error:
        raise UsageError(f"device {name!r} is not available: {str(error).splitlines()[0]}") from error
