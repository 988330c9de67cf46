"""Pictures and masks that a table, their folders' names or their own names pair up."""

import json
import re
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from thyroid_us.datasets.data_list import CLASSES, Item
from thyroid_us.errors import UnreadableFile
from thyroid_us.importing.names import IMAGE_WORD, tissue_of, words
from thyroid_us.importing.readers import READER, reader_in
from thyroid_us.importing.source import SourceFolder
from thyroid_us.reading.files import reader_for, stem
from thyroid_us.reading.labels import PLAIN_NAMES
from thyroid_us.reading.labels.masks import LOSSY_SUFFIXES, binary_part, mask_frames, mask_values, value_parts
from thyroid_us.reading.labels.slicer import slicer_segments
from thyroid_us.reading.volumes import check_aligned

MASK_WORD = re.compile("(mask|label|seg|segmentation|annotation|gt|groundtruth|roi|outline)s?(tr|ts)?")
CLASS_WORDS = "nodules?|tumou?r|lesion|other|gland|thyroid"
MASK_ENDING = re.compile(f"([-_ .]({MASK_WORD.pattern}|{CLASS_WORDS}|{READER})([-_ ]?\\d+)?)+$")
IMAGE_ENDING = re.compile(f"[-_ .]({IMAGE_WORD.pattern}|0000)$")
UNNAMED = "mask"


def find(source: SourceFolder) -> None:
    pairs, readers = _pairs(source)
    drawn: dict[Path, list[set[str]]] = {}
    for image, masks in pairs.items():
        with source.reading(image):
            for mask in masks:
                check_aligned(image, mask)
                drawn[mask] = [_values(mask, frame) for frame in range(mask_frames(mask))]
    # One mask cannot tell a gland of value 1 from a nodule in a black and white mask, but all of its kind can.
    palettes: dict[str, set[str]] = defaultdict(set)
    kinds = {mask: _kind(source, mask) for mask in drawn}
    for mask, frames in drawn.items():
        palettes[kinds[mask]].update(*(own - {"segments"} for own in frames))
    for image, masks in pairs.items():
        if not all(mask in drawn for mask in masks):
            continue
        with source.reading(image):
            labels = [_label(source, mask, kinds[mask], palettes[kinds[mask]]) for mask in masks]
            for label in (own for own in labels if readers.get(own["label"])):
                label["reader"] = readers[label["label"]]
            tissues = {
                name for label in labels for name in label.get("label_names", {0: label["label_format"]}).values()
            }
            item = {"image": image, **labels[0], "outlined": [name for name in CLASSES if name in tissues]}
            item |= {"more_labels": labels[1:]} if labels[1:] else {}
            marked = sorted({frame for mask in masks for frame, values in enumerate(drawn[mask]) if values})
            for frame in marked or [0]:
                source.add(item | {"frame": frame} if frame else dict(item))


def _pairs(source: SourceFolder) -> tuple[dict[Path, list[Path]], dict[Path, str | None]]:
    """Each picture's masks, and each mask's reader where its path names one."""
    readers: dict[Path, str | None] = {}
    pairs: dict[Path, list[Path]] = {}
    for image in source.pictures():
        cells = (row.cells.get("mask", "") for row in source.tables.rows(image.relative_to(source.folder)))
        named = [name.strip() for cell in cells for name in re.split("[&;|]", cell) if re.search(r"\.[a-zA-Z]", name)]
        if named and not _is_in_masks(source, image):
            with source.reading(image):
                pairs[image] = [source.picture_named(name, image, besides=image) for name in dict.fromkeys(named)]
    source.took(*pairs, *(mask for masks in pairs.values() for mask in masks))

    keys = {path: _key(source, path) for path in source.pictures()}
    masks = {path for path in keys if _is_in_masks(source, path) or MASK_ENDING.search(stem(path).lower())}
    images = defaultdict(list)
    for path in (path for path in keys if path not in masks):
        images[keys[path]].append(path)
    for mask in (path for path in keys if path in masks):
        folder, name = keys[mask]
        partners = images.get((folder, name)) or images.get((folder, MASK_ENDING.sub("", name)), [])
        readers[mask], own = reader_in(mask.relative_to(source.folder)), words(mask.parent.name)
        if not partners and own and folder[-len(own) :] == tuple(own) and _is_in_masks(source, mask.parent):
            partners = images.get((folder[: -len(own)], MASK_ENDING.sub("", name)), [])  # a folder for each reader
            readers[mask] = mask.parent.name.lower()
        if len(partners) == 1:
            pairs.setdefault(partners[0], []).append(mask)
            source.took(mask)
        else:
            source.leave_out(
                mask,
                "it is named like a mask, and "
                + ("several pictures have its name" if partners else "no picture has its name"),
            )
    return pairs, readers


def _folders(source: SourceFolder, path: Path) -> list[list[str]]:
    return [words(part) for part in path.relative_to(source.folder).parts[:-1]]


def _is_in_masks(source: SourceFolder, path: Path) -> bool:
    marked = [
        own
        for own in _folders(source, path)
        if any(map(MASK_WORD.fullmatch, own)) or any(map(IMAGE_WORD.fullmatch, own))
    ]
    return bool(marked) and not any(map(IMAGE_WORD.fullmatch, marked[-1]))


def _key(source: SourceFolder, path: Path) -> tuple[tuple[str, ...], str]:
    """What a picture and its masks share: their paths, less the words that tell them apart."""
    telling = re.compile(f"{IMAGE_WORD.pattern}|{MASK_WORD.pattern}|{CLASS_WORDS}|and")
    folders = (re.sub(f"(?<![a-z]){READER}", "", own.lower()) for own in path.relative_to(source.folder).parts[:-1])
    kept = tuple(word for folder in folders for word in words(folder) if not telling.fullmatch(word))
    return kept, IMAGE_ENDING.sub("", stem(path).lower())


def _kind(source: SourceFolder, mask: Path) -> str:
    """The class that a mask's ending or its folder of masks names."""
    ending = MASK_ENDING.search(stem(mask).lower())
    folders = _folders(source, mask)
    within = next((number for number, own in enumerate(folders) if any(map(MASK_WORD.fullmatch, own))), len(folders))
    hints = [*words(ending[0] if ending else ""), *(word for own in folders[within:] for word in own)]
    named = {
        "nodule" if word == "other" else source.names.guess(word) for word in hints if re.fullmatch(CLASS_WORDS, word)
    }
    return next((name for name in reversed(CLASSES) if name in named), UNNAMED)


def _values(mask: Path, frame: int) -> set[str]:
    """Those that fill an area. The greys of a soft edge do not."""
    if not reader_for(mask):
        raise UnreadableFile(f"{mask}: not a picture")
    values = mask_values(mask, frame)
    if slicer_segments(mask):
        return {"segments"} if values.any() else set()
    if mask.suffix.lower() in LOSSY_SUFFIXES:
        return {"255"} if binary_part(values, mask).any() else set()
    if (highest := values.max()) <= 2 or ((values == 0) | (values == highest)).all():
        return {name for name, _ in value_parts(values)}
    flat = np.atleast_3d(cv2.morphologyEx(values.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((3, 3)))).max(2) == 0
    return {name for name, _ in value_parts(values[flat][None])} or ({str(values.max())} if values.any() else set())


def _nnunet_names(description: Path) -> dict[str, str]:
    """By value. Version 1 maps values to names, and 2 names to values; of several regions, the smallest counts."""
    labels = json.loads(description.read_bytes()).get("labels") or {}
    if all(isinstance(own, str) and not own.isdecimal() for own in labels.values()):
        return {value: name for value, name in labels.items() if value != "0"}
    regions = sorted(labels.items(), key=lambda own: -np.size(own[1]))
    return {str(value): name for name, values in regions for value in np.ravel(values) if int(value)}


def _label(source: SourceFolder, mask: Path, kind: str, palette: set[str]) -> Item:
    guess = source.names.guess
    segments = {name: name for name, _, _ in slicer_segments(mask)}
    descriptions = (own for up in mask.parents[:3] if (own := up / "dataset.json").is_file())
    if named := segments or next(map(_nnunet_names, descriptions), {}):
        tissues = {key: tissue_of(source.names.meaning(name, source.name(mask))) for key, name in named.items()}
        return {"label": mask, "label_format": "slicer" if segments else "classes", "label_names": tissues}
    if len(palette) > 1 and (palette != {"1", "255"} or guess("1")):  # 1 and 255 are two ways to store white
        plain = PLAIN_NAMES if palette == {"1", "2"} and kind != "nodule" else {}
        meanings = (
            guess(own) or plain.get(own) or source.names.meaning(own, source.name(mask)) for own in sorted(palette)
        )
        return {
            "label": mask,
            "label_format": "classes",
            "label_names": dict(zip(sorted(palette), map(tissue_of, meanings), strict=True)),
        }
    if kind == UNNAMED:
        kind = "gland" if "gland" in map(guess, (UNNAMED, *palette)) else "nodule"
        source.notes.append(f"Black and white masks are read as the {kind}; --map mask=gland or mask=nodule decides.")
    return {"label": mask, "label_format": kind}
