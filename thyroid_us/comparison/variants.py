"""Train and score every variant on every split, going on from whatever is already there."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from thyroid_us.bundles.folders import read_json, shipped
from thyroid_us.bundles.runner import run_config
from thyroid_us.comparison.experiment import claim, grouped
from thyroid_us.comparison.tables import TABLES, Table, as_markdown
from thyroid_us.datasets.data_list import SPLITS, DataList, write_data_list
from thyroid_us.datasets.splitting import fold_items
from thyroid_us.errors import UsageError
from thyroid_us.storage import write_text


def compare(
    name: str,
    data: DataList,
    folder: Path,
    variants: Sequence[str],
    overlays: Sequence[Path],
    folds: int,
    repeats: int,
    seed: int,
    **settings: Any,
) -> str:
    """Return the table. ``overlays`` and ``settings`` apply to every variant."""
    if name not in TABLES:
        raise UsageError(f"the table must be one of {', '.join(TABLES)}; got {name!r}")
    table = TABLES[name]
    files = _variant_files(table, variants or table.variants)
    asked = {"table": name, "list": data.sha256, "folds": folds, "seed": seed, "epochs": settings.get("epochs")}
    claim(folder, "comparison", asked | {"overlays": [read_json(path) for path in overlays]})
    summaries: dict[str, list[Any]] = {variant: [] for variant in files}
    for number, data_list in enumerate(_write_lists(data, folder, folds, repeats, seed)):
        lists = {"dataset_dir": str(data.root), "data_list": str(data_list)}
        for variant, file in files.items():
            run = folder / variant / data_list.stem
            if not (run / "scores/summary.json").is_file():
                print(f"{variant}, split {number + 1} of {folds * repeats}")
                state = {"resume": True, "seed": seed + number}
                configs = [shipped(table.bundle) / "configs/train.json", *overlays, file]
                run_config(configs, output_dir=str(run), **lists, **{**table.settings, **settings}, **state)
                device = {key: settings[key] for key in {"device"} & settings.keys()}
                scores = {"output_dir": str(run / "scores"), "overwrite": True, "allow_seen": table.borrows_locator}
                run_config([run / "configs/evaluate.json"], **lists, **scores, **device)
            summaries[variant].append(read_json(run / "scores/summary.json")["scores"])
    text = as_markdown(table, summaries, folds)
    write_text(folder / "table.md", text)
    return text


def _variant_files(table: Table, variants: Sequence[str]) -> dict[str, Path]:
    named = {path.stem: path for path in (shipped(table.bundle) / "configs/variants").glob("*.json")}
    files = [named.get(variant, Path(variant)) for variant in variants]
    for file in files:
        if not file.is_file():
            raise UsageError(f"{file}: neither an overlay file nor one of {', '.join(sorted(named))}")
    if len({file.stem for file in files}) < len(files):
        raise UsageError(f"two of the variants {', '.join(variants)} have the same name")
    return {file.stem: file for file in files}


def _write_lists(data: DataList, folder: Path, folds: int, repeats: int, seed: int) -> list[Path]:
    paths = [folder / f"lists/split{number + 1}.json" for number in range(folds * repeats)]
    if not all(path.is_file() for path in paths):
        items, groups = grouped(data, SPLITS)
        lists = [splits for repeat in range(repeats) for splits in fold_items(items, groups, seed + repeat, folds)]
        for path, splits in zip(paths, lists, strict=True):
            write_data_list(path, splits)
    return paths
