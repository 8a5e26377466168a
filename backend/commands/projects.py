"""The commands that work on a server's project."""

import json
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from salv.backend import DEFAULT_URL
from salv.backend.commands.options import (
    FORMATS,
    PROJECT,
    SELECTOR_HELP,
    STORE_SETTINGS,
    AsJson,
    DryRun,
    HostName,
    Ignore,
    Preview,
    ProjectId,
    Server,
    TaskId,
    Url,
    command,
    find,
    number_option,
    say,
)
from salv.core.errors import SalvError

if TYPE_CHECKING:
    from salv.backend.changes import Change
    from salv.backend.settings import Settings


@command("connect", "label-studio --project 1 --selector jsd")
def connect(
    settings: "Settings",
    host: HostName,
    project: ProjectId = None,
    task: TaskId = None,
    url: Annotated[
        str | None, typer.Option(help=f"SALV's address, as the server reaches it; at first {DEFAULT_URL}.")
    ] = None,
    selector: Annotated[str | None, typer.Option(help=f"{SELECTOR_HELP} At first auto.")] = None,
    from_project: Annotated[
        int | None, number_option("--from-project", "Start from this project's model, not the base weights.")
    ] = None,
    suggest_classes: Annotated[
        bool,
        typer.Option(
            "--suggest-classes", help="Label Studio: add a tag to the config, so that a drawn box gets its class."
        ),
    ] = False,
    completed_is_checked: Annotated[
        bool | None, typer.Option(help="CVAT: finishing a job checks all of its frames. At first it does not.")
    ] = None,
    without_ledger: Annotated[
        bool, typer.Option("--without-ledger", help="CVAT: go on although SALV's record of what it wrote is lost.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Register SALV, its webhook and its queue on a project. Safe to repeat."""
    from salv.backend.cvat import connection as cvat
    from salv.backend.label_studio.connection import plan_connect

    context, target = find(settings, host, project, task)
    if host == HostName.CVAT:
        _refuse(host, suggest_classes=suggest_classes)
        options = cvat.Options(url, selector, from_project, completed_is_checked, without_ledger)
        changes = cvat.plan_connect(context, target, options, dry_run)
    else:
        _refuse(host, completed_is_checked=completed_is_checked is not None, without_ledger=without_ledger)
        changes = plan_connect(context, target.remote_id, url, selector, dry_run, from_project, suggest_classes)
    _carry_out(changes, dry_run)


@command("disconnect", "label-studio --project 1")
def disconnect(
    settings: "Settings",
    host: HostName,
    project: ProjectId = None,
    task: TaskId = None,
    remove_proposals: Annotated[
        bool, typer.Option("--remove-proposals", help="CVAT: also remove SALV's untouched boxes from unfinished jobs.")
    ] = False,
    dry_run: DryRun = False,
) -> None:
    """Undo connect. Tasks, annotations and predictions stay."""
    from salv.backend.cvat import connection as cvat
    from salv.backend.label_studio.connection import plan_disconnect

    context, target = find(settings, host, project, task)
    if host == HostName.CVAT:
        _carry_out(cvat.plan_disconnect(context, target, remove_proposals), dry_run)
    else:
        _refuse(host, remove_proposals=remove_proposals)
        _carry_out(plan_disconnect(context, target.remote_id), dry_run)


@command("import", "drive.mp4 --project 1")
def import_videos(
    settings: "Settings",
    videos: Annotated[list[Path], typer.Argument(help="SALV keeps a copy of each.")],
    project: Annotated[int, PROJECT],
    all_frames: Annotated[bool, typer.Option("--all-frames", help="Make a task for every frame.")] = False,
    ignore: Ignore = None,
) -> None:
    """Add videos to a Label Studio project, as tasks for the frames that are chosen. Safe to repeat."""
    from salv.backend.context import Context
    from salv.backend.label_studio import orders
    from salv.backend.terminal import progress_bars

    with progress_bars() as progress:
        try:
            report = orders.import_videos(Context(settings), project, videos, all_frames, ignore or [], progress)
        except KeyboardInterrupt:
            say(["Interrupted. Run the same command again to finish; it makes no duplicates."], error=True)
            raise
    say(report)


@command("export", "--project 1 --out dataset --every 5")
def export(
    settings: "Settings",
    out: Annotated[Path, typer.Option(help="A new folder, for the data set and the model.")],
    folder: Annotated[Path | None, typer.Argument(help="The --out folder of `salv annotate` or `mine`.")] = None,
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    checked_only: Annotated[bool, typer.Option("--checked-only", help="Only frames that a person checked.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Of a video's unchecked frames, only every Nth.")] = 1,
    preview: Preview = False,
    kind: Annotated[str, typer.Option("--format", help=f"Beside COCO and YOLO, also this: {FORMATS}")] = "coco",
) -> None:
    """End a project: write a data set that is ready to train on, and the model as a checkpoint and as ONNX."""
    from salv.backend.annotate import export_folder
    from salv.backend.cvat import orders as cvat
    from salv.backend.label_studio.ending import export_project
    from salv.backend.terminal import progress_bars
    from salv.corpus.formats import format_named
    from salv.workflows.export import Choices

    choices = Choices(out, checked_only, every, preview, format_named(kind))
    with progress_bars() as progress:
        if folder and not (project or task):
            report = export_folder(settings, folder, choices, progress)
        elif (project or task) and not folder:
            context, target = find(settings, host, project, task)
            if target.in_cvat:
                report = cvat.export_project(context, target, choices, progress)
            else:
                report = export_project(context, target.remote_id, choices, progress)
        else:
            raise SalvError("Give either --project ID, or the --out folder of `salv annotate`.")
    say(report)


@command("status", "--project 1 --json", STORE_SETTINGS)
def status(
    settings: "Settings",
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    as_json: AsJson = False,
) -> None:
    """Show each project's tasks, queue, model, estimated quality, suspected slips, running jobs and problems."""
    from salv.backend.status.summary import gather_status
    from salv.backend.status.words import describe

    found = gather_status(settings, host, project, task)
    say([json.dumps(found, indent=2)] if as_json else describe(found))


@command("dismiss", "3fa91c --project 1", STORE_SETTINGS)
def dismiss(
    settings: "Settings",
    ids: Annotated[list[str], typer.Argument(help="Slips, as `salv status` lists them, or mined frames' names.")],
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    out: Annotated[Path | None, typer.Option(help="Or the --out folder of `salv annotate` or `salv mine`.")] = None,
) -> None:
    """Say that suspected slips are right as they are, or that what moves in mined frames is of no interest."""
    from salv.backend.dismiss import dismiss_slips

    say(dismiss_slips(settings, ids, host, project, task, out))


@command("doctor", "--project 1")
def doctor(
    settings: "Settings",
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    url: Url = DEFAULT_URL,
    as_json: AsJson = False,
) -> None:
    """Follow one real task through the whole set-up, and name the step that fails and its remedy."""
    from salv.backend.cvat import doctor as cvat
    from salv.backend.label_studio.doctor import Doctor

    context, target = find(settings, host, project, task)
    doctor = cvat.Doctor(context, target) if target.in_cvat else Doctor(context, target.remote_id, url.rstrip("/"))
    findings = []
    for finding in doctor.examine():
        findings.append(replace(finding, message=settings.without_secrets(finding.message)))
        say([] if as_json else [f"{'ok' if finding.ok else 'FAILED':<7}{finding.step:<12}{findings[-1].message}"])
    say([json.dumps([asdict(own) for own in findings], indent=2)] if as_json else [])
    if not findings[-1].ok:
        raise typer.Exit(1)


def _refuse(host: HostName, **given: bool) -> None:
    if name := next((name for name, value in given.items() if value), None):
        raise SalvError(f"--{name.replace('_', '-')} is not for {host}.")


def _carry_out(changes: Iterable["Change"], dry_run: bool) -> None:
    done = False
    for change in changes:
        done |= not change.is_advice
        if not dry_run:
            change.apply()
        say([change.description])
    say(["Nothing needs to change." if not done else "Dry run: nothing was changed." if dry_run else "Done."])
