"""What a list's diagnoses say. A rating may claim no more than they do."""

from collections.abc import Mapping, Sequence
from typing import Any

from thyroid_us.datasets.data_list import NORMAL, DataList, Item, diagnosis_of, has_diagnosis_alone, shows_a_nodule
from thyroid_us.datasets.teacher import Teacher
from thyroid_us.errors import UsageError

KNOWN_PAIRS = (("benign", "malignant"), ("not suspicious", "suspicious"))
KNOWN = [name for pair in KNOWN_PAIRS for name in pair]


def diagnosis_classes(data: DataList, named: Sequence[str] | None = None) -> tuple[str, str] | None:
    """(negative, positive) of the training items, or None if they have no diagnosis. Pathology comes first."""
    found = {diagnosis_of(item) for item in _with_diagnosis(data, "training")}
    if not found:
        return None
    for negative, positive in [[name.strip().lower() for name in named]] if named else KNOWN_PAIRS:
        if found <= {negative, positive} or {negative, positive} <= found <= {negative, positive, *KNOWN}:
            return negative, positive
    raise UsageError(
        f"{data.path}: the diagnoses {sorted(found)} are not one pair of {named or KNOWN_PAIRS}; "
        "name the two classes with --diagnoses \"['negative','positive']\""
    )


def diagnosed(data: DataList, split: str, classes: Sequence[str], teacher: Teacher) -> list[Item]:
    """The items to learn or calibrate a rating from, each with ``positive``. Both classes must occur."""
    others = set(KNOWN) - set(classes)  # "suspicious" says nothing about "malignant"
    items = [own for own in _with_diagnosis(data, split) if diagnosis_of(own) not in others]
    # A patient's diagnosis may also be on their nodule-free pictures.
    items = [own for own in items if has_diagnosis_alone(own) or shows_a_nodule(own)]
    items = _with_positive(teacher.with_found_nodules(items), classes)
    for item in items:
        if "positive" not in item:
            raise UsageError(f"{data.path}: {item['source']} is {diagnosis_of(item)!r}, which is neither of {classes}")
    for missing in set(classes) - {diagnosis_of(item) for item in items}:
        raise UsageError(f"{data.path}: no {split} item is {missing!r}; --stages locator trains without a rating")
    return items


def rated_items(items: list[Item], rating: Mapping[str, Any] | None) -> list[Item]:
    """Mark the items that can judge a bundle's rating: "malignant" says nothing about "suspicious"."""
    return _with_positive(items, (rating["negative"], rating["positive"])) if rating else items


def _with_positive(items: Sequence[Item], classes: Sequence[str]) -> list[Item]:
    """Add ``positive`` to each item whose diagnosis is one of ``classes``."""
    return [
        {**item, "positive": diagnosis_of(item) == classes[1]} if diagnosis_of(item) in classes else item
        for item in items
    ]


def _with_diagnosis(data: DataList, split: str) -> list[Item]:
    return [item for item in data.items(split) if diagnosis_of(item) not in ("", NORMAL)]
