"""A run predicts with the steps that it was trained with: they pass from training to validation to its inference."""

import re
from collections.abc import Iterator
from typing import Any

from monai.bundle import ConfigParser
from monai.transforms import Compose, DeleteItemsd, MapTransform, RandomizableTrait, SelectItemsd

from thyroid_us.bundles.folders import HINTED, SEGMENTATION, read_json, shipped
from thyroid_us.bundles.runner import running_workflow
from thyroid_us.errors import UsageError

VALIDATED = ("preprocessing", "inferer", "postprocessing")

Step = tuple[Any, Any]  # its config, and what that builds


def share_preprocessing() -> None:
    """Give validation each step of training that changes the image and is not random, unless it has one of its kind."""
    parser = running_workflow().parser
    steps = {part: list(_steps(parser, f"validate#{part}")) for part in ("preprocessing", "postprocessing")}
    before, place = {part: [config for config, _ in own] for part, own in steps.items()}, 0
    for config, step in _steps(parser, "train#preprocessing"):
        kinds = [type(own) for _, own in steps["preprocessing"][place:]]
        if type(step) in kinds and (_is_ours(step) or _prepares_image(step)):
            place += kinds.index(type(step)) + 1
        elif _prepares_image(step):
            steps["preprocessing"].insert(place, (config, step))
            place += 1
    for part, own in steps.items():
        if (configs := [_label_optional(parser, *step) for step in own]) != before[part]:
            if None in configs:
                raise UsageError("a run cannot store transforms that a $ expression lists; write the list out")
            parser[f"validate#{part}"] = {"_target_": "Compose", "transforms": configs}
            parser.parse(reset=True)
            parser.get_parsed_content("bundle_root")  # it can be found only while the workflow is on the stack


def inference_config(training: dict[str, Any], kind: str) -> dict[str, Any]:
    """The bundle's own, with the network and validation's steps of the ``training`` config, and what they refer to."""
    config = read_json(shipped(kind) / "configs/inference.json")
    taken = {id: training[id] for id in ("network_def", "mirror")}  # thresholds are fitted with or without it
    taken |= {part: training["validate"][part] for part in VALIDATED}
    # Where the bundle has a value for a setting, that comes from the run's metadata.
    copied = {id for id in training if id not in config or isinstance(config[id], dict)}
    while missing := (copied & set(re.findall(r"@(\w+)", str(taken)))) - taken.keys():
        taken |= {id: training[id] for id in sorted(missing)}
    usual = _imports([config, read_json(shipped(SEGMENTATION if kind == HINTED else kind) / "configs/train.json")])
    return config | taken | {"imports": config["imports"] + [own for own in _imports(training) if own not in usual]}


def _imports(config: object) -> list[str]:
    return re.findall(r"'(\$(?:import|from) [^']*)'", str(config))


def _steps(parser: ConfigParser, id: str) -> Iterator[Step]:
    """Nested lists are laid out flat. A step with an id of its own stays a reference."""
    config, built = parser[id], parser.get_parsed_content(id)
    if isinstance(config, str) and config.startswith("@"):
        yield from _steps(parser, config[1:])
    elif isinstance(config, list):
        for number in range(len(config)):
            yield from _steps(parser, f"{id}#{number}")
    elif isinstance(config, dict) and type(built) is Compose:
        yield from _steps(parser, f"{id}#transforms")
    elif isinstance(built, list | tuple) or type(built) is Compose:
        yield from ((None, step) for step in Compose(built).flatten().transforms)
    elif built is not None:
        yield f"@{id}" if id.isidentifier() else config, built


def _is_ours(step: Any) -> bool:
    return type(step).__module__.startswith("thyroid_us.")


def _prepares_image(step: Any) -> bool:
    if _is_ours(step) or isinstance(step, RandomizableTrait | SelectItemsd | DeleteItemsd):
        return False
    return not isinstance(step, MapTransform) or "image" in step.keys


def _label_optional(parser: ConfigParser, config: Any, step: Any) -> Any:
    """Inference has no label."""
    if not isinstance(step, MapTransform) or step.allow_missing_keys or not {"label", "soft_label"} & set(step.keys):
        return config
    config = parser[config[1:]] if isinstance(config, str) and config.startswith("@") else config
    return config | {"allow_missing_keys": True} if isinstance(config, dict) else None
