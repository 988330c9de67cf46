"""From folders of labelled pictures to a data list."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thyroid_us.datasets.data_list import Item
from thyroid_us.datasets.layouts import read_layout
from thyroid_us.datasets.splitting import fingerprint, group_patients, split_items
from thyroid_us.errors import UnreadableFile, UsageError
from thyroid_us.reading import Pane, read_frame, read_label
from thyroid_us.results import Skipped


@dataclass(frozen=True)
class Imported:
    """The items' paths are relative to ``root``."""

    root: Path
    splits: dict[str, list[Item]]
    sharing_pictures: list[list[str]]
    left_out: list[Skipped]


def import_sources(sources: Sequence[Path], seed: int = 0) -> Imported:
    folders = list(dict.fromkeys(Path(os.path.normpath(source.absolute())) for source in sources))
    root = Path(os.path.commonpath(folders))
    items, prints, left_out = [], [], []
    for folder, found in [(folder, read_layout(folder)) for folder in folders]:
        for item in found:
            if isinstance(item, Skipped):
                left_out.append(Skipped((folder / item.source).relative_to(root).as_posix(), item.reason))
                continue
            relative = {key: item[key].relative_to(root).as_posix() for key in ("image", "label")}
            try:
                prints += [(item["patient"], fingerprint(pane)) for pane in _checked_panes(item)]
                items.append(item | relative)
            except UnreadableFile as error:
                left_out.append(Skipped(relative["image"], str(error).replace(f"{root}{os.sep}", ""), unreadable=True))
    if not items:
        causes = "".join(f"; {skipped.source}: {skipped.reason}" for skipped in left_out[:3])
        raise UsageError(f"{', '.join(map(str, sources))}: no labelled picture could be used{causes}")
    groups = group_patients(prints)
    sharing = [sorted(group) for group in groups.subsets() if len(group) > 1]
    return Imported(root, split_items(items, groups, seed), sharing, left_out)


def _checked_panes(item: Item) -> list[Pane]:
    frame = read_frame(item["image"])
    read_label(item["label"], item["label_format"], item["image"], frame.shape)
    if not frame.panes:
        raise UnreadableFile("no scan area was found in it")
    return frame.panes
