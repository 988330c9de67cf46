"""The ``thyroid-us`` command. Each subcommand imports what it needs, so that help is instant."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import typer

from thyroid_us.errors import ArchiveError, UnreadableFile, UsageError

app = typer.Typer(
    help="Thyroid ultrasound analysis. For research use only.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what an earlier call wrote there.")]
Device = Annotated[str | None, typer.Option(help="cpu, cuda, cuda:1, ... Default: CUDA when present.")]
SegmentationRun = Annotated[Path | None, typer.Option(help="A training run to use, not the shipped weights.")]
DiagnosisRun = Annotated[Path | None, typer.Option(help="Likewise, a run of the detect-classify bundle.")]
Sources = Annotated[list[Path] | None, typer.Option(help="A folder that was analysed, if it has moved since.")]
DatasetDir = Annotated[Path, typer.Option("--dataset_dir", help="The folder that the list's paths start from.")]
Epochs = Annotated[int | None, typer.Option(min=1, help="Of every stage of every run.")]
Dicom = Annotated[bool, typer.Option("--dicom", help="Also write DICOM SEG, SR and captures.")]
Prevalence = Annotated[
    float | None, typer.Option(help="The share of your nodules that is malignant, such as 0.1. No label changes.")
]
ADDRESSES = "A DICOMweb URL, or dicom://HOST:PORT/AE_TITLE."
SendTo = Annotated[str | None, typer.Option("--send", help=f"Send the DICOM objects to this archive. {ADDRESSES}")]
Title = Annotated[str, typer.Option(help="Our own AE title.")]
Timeout = Annotated[float, typer.Option(min=0.1, max=86400, help="Seconds to wait for an archive's answer.")]
TITLE, TIMEOUT = "THYROID_US", 60
Seed = Annotated[int, typer.Option(min=0, help="Seed of the random choices.")]


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"thyroid-us {version('thyroid-us')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def analyze(
    output: Annotated[Path, typer.Option(help="Folder for the report and masks.")],
    paths: Annotated[
        list[Path] | None, typer.Argument(help="DICOM files, pictures or clips, or folders of them.")
    ] = None,
    dicom: Dicom = False,
    device: Device = None,
    segmentation: SegmentationRun = None,
    diagnosis: DiagnosisRun = None,
    prevalence: Prevalence = None,
    overwrite: Overwrite = False,
    add: Annotated[bool, typer.Option("--add", help="Analyse only what the output lacks, and keep the rest.")] = False,
    from_: Annotated[str | None, typer.Option("--from", help="Take studies from this DICOMweb URL.")] = None,
    patient: Annotated[str | None, typer.Option(help="With --from: those of this patient ID.")] = None,
    date: Annotated[str | None, typer.Option(help="With --from: those of 2026-03-20, or of FIRST..LAST.")] = None,
    study: Annotated[list[str] | None, typer.Option(help="With --from: the one with this UID.")] = None,
    received: Annotated[Path | None, typer.Option(help="With --from: a private folder for their files.")] = None,
    send_to: SendTo = None,
    title: Title = TITLE,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Outline the gland, find and rate nodules, and write a report."""
    with _uncollected():
        from thyroid_us import api
        from thyroid_us.bundles import distributed
        from thyroid_us.reporting.writer import summary_line

    with _wrong_calls():
        distributed.start()
        if bool(paths) == bool(from_) or bool(from_) != bool(received) or (paths and (patient or date or study)):
            raise UsageError("give either paths, or --from with --received and --patient, --date or --study")
        archive, failures = _archive(send_to, title, timeout), dict[str, str]()
        if from_ and received:
            from thyroid_us.archive import fetching

            source = fetching.source_at(from_, timeout, archive)
            studies = distributed.on_first(fetching.find_studies, source, patient, date, study or [])
            paths, failures = distributed.on_first(fetching.fetch, source, studies, received, output)
        for uid, cause in failures.items():
            typer.echo(f"Left out the study {uid}: {cause}", err=True)
        if not paths:
            raise typer.Exit(1)
        report = api.analyze(
            paths,
            output,
            device=device,
            segmentation=segmentation,
            diagnosis=diagnosis,
            prevalence=prevalence,
            dicom=dicom or bool(archive),
            overwrite=overwrite,
            add=add,
            keep_images=False,
            shared=True,
        )
    if distributed.rank():
        return
    typer.echo(summary_line(output))
    for skipped in (unreadable := [skipped for skipped in report.skipped if skipped.unreadable]):
        typer.echo(f"Left out {skipped.source}: {skipped.reason}", err=True)
    unsent = archive and not _sent(output, archive, {own.name for own in paths} if from_ else None)
    raise typer.Exit(int(bool(unreadable or failures or unsent)))


@app.command()
def send(
    folder: Annotated[Path, typer.Argument(help="A folder that was analysed with --dicom.")],
    to: Annotated[str, typer.Option(help=ADDRESSES)],
    title: Title = TITLE,
    timeout: Timeout = TIMEOUT,
) -> None:
    """Send the DICOM objects that an archive lacks, as after a review."""
    with _wrong_calls():
        archive = _archive(to, title, timeout)
    raise typer.Exit(int(not _sent(folder, archive)))


@app.command()
def listen(
    received: Annotated[Path, typer.Option(help="A private folder for the files that arrive.")],
    output: Annotated[Path, typer.Option(help="The folder that their analyses are added to.")],
    port: Annotated[int, typer.Option(min=1, max=65535)] = 11112,
    host: Annotated[str, typer.Option(help="The address to bind. Any but loopback needs --caller.")] = "127.0.0.1",
    caller: Annotated[list[str] | None, typer.Option(help="Who may send: AE_TITLE, or AE_TITLE@HOST.")] = None,
    title: Title = TITLE,
    quiet: Annotated[float, typer.Option(min=0, help="Seconds without a new file until a study is analysed.")] = 60,
    reserve: Annotated[int, typer.Option(min=1, help="Refuse files when fewer megabytes are free.")] = 2000,
    dicom: Dicom = False,
    send_to: SendTo = None,
    timeout: Timeout = TIMEOUT,
    device: Device = None,
    segmentation: SegmentationRun = None,
    diagnosis: DiagnosisRun = None,
    prevalence: Prevalence = None,
) -> None:
    """Receive studies from a scanner or an archive, and analyse each once it has gone quiet."""
    from thyroid_us.archive import listening, receiver
    from thyroid_us.archive.received import private_folder

    weights = {"device": device, "segmentation": segmentation, "diagnosis": diagnosis, "prevalence": prevalence}
    with _wrong_calls():
        archive = _archive(send_to, title, timeout)
        taker = receiver.Receiver(received, host, port, title, caller or [], reserve * 10**6)
        private_folder(received, output)
        listening.listen(taker, output, quiet, dicom or bool(archive), archive, **weights)


@app.command()
def review(
    folder: Annotated[Path, typer.Argument(help="The output of `analyze`.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes a free one.")] = 8001,
    sources: Sources = None,
    dicom: Annotated[bool, typer.Option("--dicom", help="Keep DICOM objects in the folder from now on.")] = False,
    device: Device = None,
    segmentation: SegmentationRun = None,
    diagnosis: DiagnosisRun = None,
) -> None:
    """Serve an analysed folder to this machine only: correct, score, follow up and sign."""
    from thyroid_us.review.preparing import prepare
    from thyroid_us.review.server import serve

    with _wrong_calls():
        prepare(folder, sources or [], dicom)
        serve(folder, port, sources or [], device, segmentation=segmentation, diagnosis=diagnosis)


@app.command()
def apply_edits(
    folder: Annotated[Path, typer.Argument(help="The output of `analyze`.")],
    edits: Annotated[Path, typer.Argument(help="A file that its report.html saved.")],
    sources: Sources = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace edits that were made since.")] = False,
) -> None:
    """Put the edits that report.html saved into the folder's tables, masks and DICOM objects."""
    from thyroid_us.reporting.exports import export
    from thyroid_us.review import edits as saved
    from thyroid_us.review.preparing import prepare

    with _wrong_calls():
        prepare(folder, sources or [])
        studies = saved.apply_edits(folder, edits, overwrite)
        export(folder, sources or [])
    typer.echo(f"Studies with edits: {studies}. Sign them in `thyroid-us review`.")


@app.command("import")
def import_(
    sources: Annotated[list[Path], typer.Argument(help="Folders of labelled pictures.")],
    output: Annotated[Path, typer.Option(help="The data list to write.")],
    table: Annotated[
        list[Path] | None, typer.Option(help="A CSV or Excel table. Default: those in the folders.")
    ] = None,
    column: Annotated[list[str] | None, typer.Option(help="FIELD=HEADER, such as patient=Code.")] = None,
    meaning: Annotated[list[str] | None, typer.Option("--map", help="NAME=MEANING, such as Knoten=nodule.")] = None,
    complete: Annotated[
        bool, typer.Option("--complete", help="A label without a nodule means that there is none.")
    ] = False,
    folds: Annotated[int | None, typer.Option(min=2, help="Also write this many lists for cross-validation.")] = None,
    test_centre: Annotated[str | None, typer.Option("--test_centre", help="Test on this centre alone.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Write a data list, split by patient, from an annotation tool's files, masks, diagnoses or a public set."""
    from thyroid_us.datasets.splitting import fold_items
    from thyroid_us.importing.importer import import_sources
    from thyroid_us.importing.output import fold_lists, summary, write_import

    with _wrong_calls():
        for taken in [output, *fold_lists(output)]:
            if taken.exists() and not overwrite:
                raise UsageError(f"{taken}: already exists; pass --overwrite to replace it")
        imported = import_sources(
            sources,
            seed,
            tables=table or [],
            columns=column or [],
            meanings=meaning or [],
            complete=complete,
            test_centre=test_centre,
        )
        write_import(imported, fold_items(imported.items, imported.groups, seed, folds) if folds else [], output)
    typer.echo("\n".join(summary(imported, folds or 0, output)))
    raise typer.Exit(int(any(skipped.unreadable for skipped in imported.left_out)))


@app.command()
def compare(
    table: Annotated[str, typer.Argument(help="segmentation, locator or classifier.")],
    dataset_dir: DatasetDir,
    output: Annotated[Path, typer.Option(help="Folder for the runs and the table. Repeat the call to go on.")],
    data_list: Annotated[Path | None, typer.Option("--data_list", help="Its patients are split anew.")] = None,
    variant: Annotated[list[str] | None, typer.Option(help="A name or an overlay file. Default: the paper's.")] = None,
    overlay: Annotated[list[Path] | None, typer.Option(help="An overlay file for all variants.")] = None,
    folds: Annotated[int, typer.Option(min=2, help="Each patient is tested in one fold.")] = 5,
    repeats: Annotated[int, typer.Option(min=1, help="How often the folds are drawn.")] = 1,
    epochs: Epochs = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Train variants of a network on the same splits, and print the paper's table for your data."""
    from thyroid_us.comparison import variants
    from thyroid_us.datasets.data_list import DataList

    settings = _given(epochs=epochs, device=device)
    with _wrong_calls():
        data = DataList(str(dataset_dir), str(data_list) if data_list else None)
        text = variants.compare(table, data, output, variant or [], overlay or [], folds, repeats, seed, **settings)
    typer.echo(text)


@app.command()
def crossfit(
    bundle: Annotated[str, typer.Argument(help="segmentation or diagnosis.")],
    dataset_dir: DatasetDir,
    output: Annotated[Path, typer.Option(help="Folder for the runs. Repeat the call to go on.")],
    data_list: Annotated[Path | None, typer.Option("--data_list", help="Its test patients stay out.")] = None,
    overlay: Annotated[list[Path] | None, typer.Option(help="An overlay file for all runs.")] = None,
    fold_overlay: Annotated[list[Path] | None, typer.Option("--fold_overlay", help="One for the folds alone.")] = None,
    folds: Annotated[int, typer.Option(min=2, help="Each patient is validated in one fold.")] = 5,
    epochs: Epochs = None,
    device: Device = None,
    seed: Seed = 0,
) -> None:
    """Train on training and validation patients together, with thresholds and calibration from folds."""
    from thyroid_us.comparison import crossfit
    from thyroid_us.datasets.data_list import DataList

    with _wrong_calls():
        data = DataList(str(dataset_dir), str(data_list) if data_list else None)
        settings = _given(epochs=epochs, device=device)
        crossfit.crossfit(bundle, data, output, overlay or [], fold_overlay or [], folds, seed, **settings)


@app.command()
def label(
    studies: Annotated[str, typer.Option(help="A folder, or the URL of a DICOMweb server.")],
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    work: Annotated[Path, typer.Option(help="With a URL: the folder for pictures, labels and runs.")] = Path(
        "thyroid-label"
    ),
    device: Device = None,
    segmentation: SegmentationRun = None,
    diagnosis: DiagnosisRun = None,
) -> None:
    """Serve both bundles through MONAI Label, to this machine only."""
    from thyroid_us.label.server import serve

    with _wrong_calls():
        serve(studies, port, work, device, segmentation=segmentation, diagnosis=diagnosis)


@app.command()
def install_label() -> None:
    """Add MONAI Label to this Python environment."""
    from thyroid_us.label import pinned, server

    pinned.install()
    typer.echo(f"Installed {pinned.RELEASE}. The app for `monailabel start_server --app` is {server.APP}")


@app.command()
def export(
    output: Annotated[Path, typer.Option(help="Folder for the files.")],
    format: Annotated[str, typer.Option(help="onnx, or pt2 for torch.export.")] = "onnx",
    segmentation: SegmentationRun = None,
    diagnosis: DiagnosisRun = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the segmentation, the locator and the classifier for other runtimes."""
    from thyroid_us.bundles import exporting

    with _wrong_calls():
        typer.echo("\n".join(map(str, exporting.export(output, format, segmentation, diagnosis, overwrite))))


@app.command()
def check(device: Device = None) -> None:
    """Prove this machine: train, resume, evaluate and analyse on phantoms, and print versions and speeds."""
    from thyroid_us.self_test import self_test

    with _wrong_calls():
        passed = self_test(device, typer.echo)
    raise typer.Exit(int(not passed))


@app.command()
def phantoms(
    output: Annotated[Path, typer.Option(help="A new or empty folder.")],
    patients: Annotated[int, typer.Option(min=1, help="Each gets one study of three stills.")] = 40,
    seed: Seed = 0,
) -> None:
    """Generate DICOM studies with known outlines, for trying things out. They show nothing about accuracy."""
    from thyroid_us.datasets.phantom_studies import write_phantoms

    with _wrong_calls():
        write_phantoms(output, patients, seed)
    typer.echo(f"Studies are in {output / 'studies'}. Train with: --dataset_dir {output}")


@app.command()
def bundles(
    role: Annotated[str | None, typer.Argument(help="segmentation, diagnosis, joined or hinted.")] = None,
) -> None:
    """Print a bundle's folder; by default those of the segmentation and of detect-classify."""
    from thyroid_us.bundles.folders import KINDS, shipped

    with _wrong_calls():
        if role and role not in KINDS:
            raise UsageError(f"the bundle must be one of {', '.join(KINDS)}; got {role!r}")
    for own in [role] if role else ["segmentation", "diagnosis"]:
        typer.echo(shipped(KINDS[own]))


def _archive(address: str | None, title: str, timeout: float) -> Any:
    if address is None:
        return None
    from thyroid_us.archive.sending import archive_at

    return archive_at(address, title, timeout)


def _sent(folder: Path, archive: Any, studies: set[str] | None = None) -> bool:
    from thyroid_us.archive import sending

    with _wrong_calls():
        try:
            sent = sending.send(folder, archive, studies)
        except (ArchiveError, UnreadableFile) as error:
            typer.echo(f"Not all was sent: {error}. Go on with `thyroid-us send`.", err=True)
            return False
    typer.echo(sent)
    return not sent.refused


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}


@contextmanager
def _uncollected() -> Iterator[None]:
    """Importing MONAI makes a million lasting objects, and searching them for garbage takes a tenth of its time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # they are now of the oldest generation
        gc.enable()


@contextmanager
def _wrong_calls() -> Iterator[None]:
    try:
        yield
    except (UsageError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(2) from error
