"""The `salv` command. Each command imports what it needs, so that `--help` and `status` start quickly."""

import inspect
import json
import sys
from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from salv.backend import DEFAULT_PORT, DEFAULT_URL
from salv.core.errors import SalvError

if TYPE_CHECKING:
    from salv.backend.changes import Change
    from salv.backend.context import Context
    from salv.backend.settings import Settings
    from salv.backend.targets import Target

app = typer.Typer(
    help="Semi-automated labelling of video: boxes proposed, frames chosen, and a detector that learns as you work.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

_SETTINGS = {
    "home": "Where SALV keeps its store, videos and models. (SALV_HOME)",
    "weights": "An Ultralytics detection checkpoint; yolo11n.pt by default. (SALV_WEIGHTS)",
    "classifier_weights": "The classifier's ImageNet ResNet18, for use with no network. (SALV_CLASSIFIER_WEIGHTS)",
    "password": "What callers of the service must give. (SALV_PASSWORD)",
    "database_url": "The store; SQLite in the home folder by default. (SALV_DATABASE_URL)",
    "allowed_hosts": "Private hosts that images may come from, with commas between. (SALV_ALLOWED_HOSTS)",
    "scan_seconds": "A person's time to look over a frame; 7.8 by default. (SALV_SCAN_SECONDS)",
    "draw_seconds": "To draw a missed box; 34.5 by default. (SALV_DRAW_SECONDS)",
    "remove_seconds": "To remove a false box; 8 by default. (SALV_REMOVE_SECONDS)",
    "relabel_seconds": "To change a box's label; 8 by default. (SALV_RELABEL_SECONDS)",
    "target_f1": "The quality at which the labels are done; 0.95 by default. (SALV_TARGET_F1)",
    "audits": "yes or no: draw a fifth of the frames at random. By default only with auto. (SALV_AUDITS)",
    "label_studio_url": "Label Studio's address. (LABEL_STUDIO_URL)",
    "label_studio_api_key": "A personal or legacy token. (LABEL_STUDIO_API_KEY)",
    "cvat_url": "CVAT's address. (CVAT_URL)",
    "cvat_access_token": "A personal access token that is not read-only. (CVAT_ACCESS_TOKEN)",
}
_LOOP_SETTINGS = ["home", "weights", "classifier_weights", "target_f1", "audits"]
_LOOP_SETTINGS += [name for name in _SETTINGS if name.endswith("_seconds")]


class HostName(StrEnum):
    LABEL_STUDIO = "label-studio"
    CVAT = "cvat"


_PROJECT = typer.Option("--project", min=1, max=2**62, help="The number in the project's address.")
ProjectId = Annotated[int | None, _PROJECT]
TaskId = Annotated[int | None, typer.Option("--task", min=1, max=2**62, help="Or a CVAT task, by itself.")]
Server = Annotated[HostName | None, typer.Option(help="Needed only if both servers have a project of that number.")]
Url = Annotated[str, typer.Option(help="SALV's address, as Label Studio reaches it.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")]
Preview = Annotated[bool, typer.Option("--preview", help="Also render each video with its boxes on it.")]
_FORMATS = "coco, yolo, voc, labelme, mot, cvat or label-studio."
OutputFormat = Annotated[str, typer.Option("--format", help=_FORMATS)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_SELECTOR_HELP = "auto, max-dial, min-dial, jsd, mean-confidence, median-confidence, lowest-confidence or random."


def command(name: str, example: str, settings: Iterable[str] = _SETTINGS) -> Callable[[Callable[..., None]], None]:
    """Register a function whose first parameter takes the `Settings`, and give it an option for each of those."""

    def register(function: Callable[..., None]) -> None:
        @wraps(function)
        def run(**options: Any) -> None:
            from salv.backend.settings import load_settings
            from salv.backend.terminal import start_logging

            start_logging(timestamps=name == "serve")
            function(load_settings(**{setting: options.pop(setting) for setting in settings}), **options)

        parameters = list(inspect.signature(function).parameters.values())[1:]
        for setting in settings:
            option = Annotated[str | None, typer.Option(help=_SETTINGS[setting], rich_help_panel="Settings")]
            parameters.append(
                inspect.Parameter(setting, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            )
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name, epilog=f"Example: salv {name} {example}")(run)

    return register


@command("serve", "--port 9090")
def serve(
    settings: "Settings",
    host: Annotated[str, typer.Option(help="Any address but loopback needs SALV_PASSWORD.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = DEFAULT_PORT,
) -> None:
    """Run the service: answer Label Studio and CVAT, keep the queue filled, and train."""
    from salv.backend import service

    service.serve(settings, host, port)


@command("connect", "label-studio --project 1 --selector jsd")
def connect(
    settings: "Settings",
    host: HostName,
    project: ProjectId = None,
    task: TaskId = None,
    url: Annotated[
        str | None, typer.Option(help=f"SALV's address, as the server reaches it; at first {DEFAULT_URL}.")
    ] = None,
    selector: Annotated[str | None, typer.Option(help=f"{_SELECTOR_HELP} At first auto.")] = None,
    from_project: Annotated[
        int | None, typer.Option(min=1, max=2**62, help="Start from this project's model, not the base weights.")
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

    context, target = _find(settings, host, project, task)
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

    context, target = _find(settings, host, project, task)
    if host == HostName.CVAT:
        _carry_out(cvat.plan_disconnect(context, target, remove_proposals), dry_run)
    else:
        _refuse(host, remove_proposals=remove_proposals)
        _carry_out(plan_disconnect(context, target.remote_id), dry_run)


@command("import", "drive.mp4 --project 1")
def import_videos(
    settings: "Settings",
    videos: Annotated[list[Path], typer.Argument(help="SALV keeps a copy of each.")],
    project: Annotated[int, _PROJECT],
    all_frames: Annotated[bool, typer.Option("--all-frames", help="Make a task for every frame.")] = False,
) -> None:
    """Add videos to a Label Studio project, as tasks for the frames that are chosen. Safe to repeat."""
    from salv.backend.context import Context
    from salv.backend.label_studio import orders
    from salv.backend.terminal import progress_bars

    with progress_bars() as progress:
        try:
            report = orders.import_videos(Context(settings), project, videos, all_frames, progress)
        except KeyboardInterrupt:
            _say(["Interrupted. Run the same command again to finish; it makes no duplicates."], error=True)
            raise
    _say(report)


@command(
    "annotate",
    "drive.mp4 --labels car,person --out round --checked checked.json",
    _LOOP_SETTINGS,
)
def annotate(
    settings: "Settings",
    source: Annotated[Path, typer.Argument(help="A video, or a folder of images.")],
    labels: Annotated[str, typer.Option(help="Names with commas between them.")],
    out: Annotated[Path, typer.Option(help="Gets annotations.json and next.txt, and keeps the model.")],
    checked: Annotated[Path | None, typer.Option(help="All the frames checked so far, in any format.")] = None,
    count: Annotated[int, typer.Option("--next", min=0, help="How many frames to name in next.txt.")] = 10,
    selector: Annotated[str, typer.Option(help=_SELECTOR_HELP)] = "auto",
    tracking: Annotated[bool, typer.Option(help="Link boxes through the video, or take each frame alone.")] = True,
    preview: Preview = False,
    kind: OutputFormat = "coco",
) -> None:
    """Run one round with no server: train on the checked frames, propose boxes, and name the next frames."""
    from salv.backend.annotate import Wishes, annotate
    from salv.backend.terminal import progress_bars

    with progress_bars() as progress:
        wishes = Wishes(count, selector, tracking, preview, kind)
        report = annotate(settings, source, labels, out, checked, wishes, progress)
    _say(report)


@command(
    "unify",
    "street-2023 cvat:4 --out united",
    [name for name in _SETTINGS if name not in ("password", "target_f1", "audits") and not name.endswith("_seconds")],
)
def unify(
    settings: "Settings",
    datasets: Annotated[list[str], typer.Argument(help="Folders or files in any format, label-studio:ID or cvat:ID.")],
    out: Annotated[Path, typer.Option(help="Gets the united data set, its detector and a report.")],
    mapping: Annotated[Path | None, typer.Option("--map", help="The common labels, as in DIR/mapping.yaml.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Accept the proposed common labels.")] = False,
    kind: OutputFormat = "coco",
    review: Annotated[str, typer.Option(help="Where doubtful boxes go: files, label-studio or cvat.")] = "files",
    org: Annotated[str | None, typer.Option(help="The CVAT organisation that gets the review project.")] = None,
) -> None:
    """Unite data sets whose labels differ, and fill in what each lacks. Run it again to take in a review."""
    from salv.backend.context import Context
    from salv.backend.unify.command import Wishes, unify

    def confirm(proposal: Iterable[str]) -> bool:
        _say(proposal)
        return yes or (sys.stdin.isatty() and typer.confirm("Go on with this mapping?"))

    unify(Context(settings), datasets, Wishes(out, mapping, confirm, kind, review, org), _say)


@command("train", "--project 1")
def train(settings: "Settings", project: ProjectId = None, task: TaskId = None, host: Server = None) -> None:
    """Retrain now on everything checked, and wait for the new model."""
    from salv.backend.cvat import orders as cvat
    from salv.backend.label_studio import orders
    from salv.backend.terminal import progress_bars

    context, target = _find(settings, host, project, task)
    with progress_bars() as progress:
        report = (
            cvat.train(context, target, progress)
            if target.in_cvat
            else orders.train(context, target.remote_id, progress)
        )
    _say(report)


@command("export", "--project 1 --out dataset --every 5")
def export(
    settings: "Settings",
    out: Annotated[Path, typer.Option(help="A new folder, for the data set and the model.")],
    folder: Annotated[Path | None, typer.Argument(help="The --out folder of `salv annotate`.")] = None,
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    checked_only: Annotated[bool, typer.Option("--checked-only", help="Only frames that a person checked.")] = False,
    every: Annotated[int, typer.Option(min=1, help="Of a video's unchecked frames, only every Nth.")] = 1,
    preview: Preview = False,
    kind: Annotated[str, typer.Option("--format", help=f"Beside COCO and YOLO, also this: {_FORMATS}")] = "coco",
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
            context, target = _find(settings, host, project, task)
            if target.in_cvat:
                report = cvat.export_project(context, target, choices, progress)
            else:
                report = export_project(context, target.remote_id, choices, progress)
        else:
            raise SalvError("Give either --project ID, or the --out folder of `salv annotate`.")
    _say(report)


@command("status", "--project 1 --json", ["home", "database_url"])
def status(
    settings: "Settings",
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    as_json: AsJson = False,
) -> None:
    """Show each project's tasks, queue, model, estimated quality, suspected slips, running jobs and problems."""
    from salv.backend.status import describe, gather_status

    found = gather_status(settings, host, project, task)
    _say([json.dumps(found, indent=2)] if as_json else describe(found))


@command("dismiss", "3fa91c --project 1", ["home", "database_url"])
def dismiss(
    settings: "Settings",
    ids: Annotated[list[str], typer.Argument(help="As `salv status` or `salv annotate` lists them.")],
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    out: Annotated[Path | None, typer.Option(help="Or the --out folder of `salv annotate`.")] = None,
) -> None:
    """Say that suspected slips are right as they are, so that they are not listed again."""
    from salv.backend.dismiss import dismiss_slips

    _say(dismiss_slips(settings, ids, host, project, task, out))


@command("doctor", "--project 1")
def doctor(
    settings: "Settings", project: ProjectId = None, task: TaskId = None, host: Server = None, url: Url = DEFAULT_URL
) -> None:
    """Follow one real task through the whole set-up, and name the step that fails and its remedy."""
    from salv.backend.cvat import doctor as cvat
    from salv.backend.label_studio.doctor import Doctor

    context, target = _find(settings, host, project, task)
    doctor = cvat.Doctor(context, target) if target.in_cvat else Doctor(context, target.remote_id, url.rstrip("/"))
    for finding in doctor.examine():
        _say([f"{'ok' if finding.ok else 'FAILED':<7}{finding.step:<12}{finding.message}"])
        if not finding.ok:
            raise typer.Exit(1)


def _find(settings: "Settings", host: str | None, project: int | None, task: int | None) -> tuple["Context", "Target"]:
    from salv.backend.context import Context
    from salv.backend.targets import find_target

    context = Context(settings)
    return context, find_target(settings, context.store, host and str(host), project, task)


def _refuse(host: HostName, **given: bool) -> None:
    if name := next((name for name, value in given.items() if value), None):
        raise SalvError(f"--{name.replace('_', '-')} is not for {host}.")


def _carry_out(changes: Iterable["Change"], dry_run: bool) -> None:
    done = False
    for change in changes:
        done |= not change.is_advice
        if not dry_run:
            change.apply()
        _say([change.description])
    _say(["Nothing needs to change." if not done else "Dry run: nothing was changed." if dry_run else "Done."])


def _say(lines: Iterable[str], error: bool = False) -> None:
    """Users' text may hold control characters, which must not reach the terminal."""
    for line in lines:
        typer.echo("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in line), err=error)


def main() -> None:
    try:
        app()
    except (SalvError, OSError) as error:
        _say([f"Error: {error}"], error=True)
        sys.exit(1)
