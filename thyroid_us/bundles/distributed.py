"""Several processes, as torchrun starts them. With one process, each function does the plain thing."""

import atexit
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import distributed

from thyroid_us.errors import UsageError

# The first process may be reading a large data set while the others wait.
PATIENCE = timedelta(hours=6)


def start() -> None:
    if int(os.environ.get("WORLD_SIZE", "1")) > 1 and not distributed.is_initialized():
        if torch.cuda.is_available():
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
        distributed.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo", timeout=PATIENCE)
        atexit.register(distributed.destroy_process_group)


def processes() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def share(items: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """This process's items, each with its ``number``. A few are repeated, so that all shares are equally long."""
    numbers = range(rank(), len(items) + -len(items) % processes(), processes())
    return [{**items[number % len(items)], "number": number % len(items)} for number in numbers]


def gathered[Value](own: Iterable[Value]) -> list[Value]:
    """The values of all processes."""
    if processes() == 1:
        return list(own)
    parts: list[Any] = [None] * processes()
    distributed.all_gather_object(parts, list(own))
    return [value for part in parts for value in part]


def send_to_first(value: Any) -> None:
    """None ends what ``received_from`` gives."""
    distributed.send_object_list([value], 0, device=torch.device("cpu"))


def received_from(other: int) -> Iterator[Any]:
    while True:
        distributed.recv_object_list(held := [None], other, device=torch.device("cpu"))
        if held[0] is None:
            return
        yield held[0]


def on_first[Value](work: Callable[..., Value], *arguments: Any) -> Value:
    """Only the first process touches the output folder. The others get its result, or its complaint."""
    if processes() == 1:
        return work(*arguments)
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome = [work(*arguments)]
        except UsageError as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome)
    if isinstance(outcome[0], UsageError):
        raise outcome[0]
    return outcome[0]


def copy_from_first(tensors: Iterable[torch.Tensor]) -> None:
    for tensor in tensors if processes() > 1 else []:
        packed = tensor.detach().contiguous()
        distributed.broadcast(packed, 0)
        tensor.detach().copy_(packed)
