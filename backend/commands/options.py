"""What the commands share: the settings, common options, and printing."""

import inspect
from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import wraps
from typing import TYPE_CHECKING, Annotated, Any

import typer

from salv.core.errors import SalvError

if TYPE_CHECKING:
    from salv.backend.context import Context
    from salv.backend.settings import Settings
    from salv.backend.targets import Target

app = typer.Typer(
    help="Semi-automated labelling of video: boxes proposed, frames chosen, and a detector that learns as you work.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

SETTINGS = {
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
SERVICE_SETTINGS = {
    **SETTINGS,
    "cache_gb": "The most that caches may take; 20 by default. (SALV_CACHE_GB)",
    "log_format": "text or json. (SALV_LOG_FORMAT)",
    "label_studio_link_url": "For links, if browsers reach it at another address. (SALV_LABEL_STUDIO_LINK_URL)",
    "cvat_link_url": "The same for CVAT. (SALV_CVAT_LINK_URL)",
}
STORE_SETTINGS = ["home", "database_url"]
LOOP_SETTINGS = ["home", "weights", "classifier_weights", "target_f1", "audits"]
LOOP_SETTINGS += [name for name in SETTINGS if name.endswith("_seconds")]


class HostName(StrEnum):
    LABEL_STUDIO = "label-studio"
    CVAT = "cvat"


def _number(text: str) -> int:
    """A range would be shown in the help, where its upper end, the store's limit, is only noise."""
    if not (text.isdecimal() and 0 < int(text) < 2**62):
        raise typer.BadParameter(f"{text[:30]!r} is not the number of a project or task.")
    return int(text)


def number_option(name: str, meaning: str) -> Any:
    return typer.Option(name, parser=_number, metavar="ID", help=meaning)


PROJECT = number_option("--project", "The number in the project's address.")
ProjectId = Annotated[int | None, PROJECT]
TaskId = Annotated[int | None, number_option("--task", "Or a CVAT task, by itself.")]
Server = Annotated[HostName | None, typer.Option(help="Needed only if both servers have a project of that number.")]
Url = Annotated[str, typer.Option(help="SALV's address, as Label Studio reaches it.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only say what would change.")]
Preview = Annotated[bool, typer.Option("--preview", help="Also render each video with its boxes on it.")]
Ignore = Annotated[
    list[str] | None,
    typer.Option(help="A zone to ignore: left,top,right,bottom in pixels, or with % in per cent. Repeat it for more."),
]
FORMATS = "coco, yolo, voc, labelme, mot, cvat or label-studio."
OutputFormat = Annotated[str, typer.Option("--format", help=FORMATS)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SELECTOR_HELP = "auto, max-dial, min-dial, jsd, mean-confidence, median-confidence, lowest-confidence or random."


def command(name: str, example: str, settings: Iterable[str] = SETTINGS) -> Callable[[Callable[..., None]], None]:
    """Register a function whose first parameter takes the `Settings`, and give it an option for each of those."""

    def register(function: Callable[..., None]) -> None:
        @wraps(function)
        def run(**options: Any) -> None:
            from salv.backend.settings import load_settings
            from salv.backend.terminal import start_logging

            given = load_settings(**{setting: options.pop(setting) for setting in settings})
            start_logging(given, is_service=settings is SERVICE_SETTINGS)
            try:
                function(given, **options)
            except Exception as error:
                if isinstance(error, SalvError):
                    raise SalvError(given.without_secrets(str(error))) from None
                # Looked up by name, since only the commands that use the store import SQLAlchemy.
                if type(error).__module__ != "sqlalchemy.exc":
                    raise
                from salv.backend.store.database import problem_of

                raise SalvError(problem_of(error, given)) from error

        parameters = list(inspect.signature(function).parameters.values())[1:]
        for setting in settings:
            option = Annotated[str | None, typer.Option(help=SERVICE_SETTINGS[setting], rich_help_panel="Settings")]
            parameters.append(
                inspect.Parameter(setting, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
            )
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        app.command(name, epilog=f"Example: salv {name} {example}")(run)

    return register


def find(settings: "Settings", host: str | None, project: int | None, task: int | None) -> tuple["Context", "Target"]:
    from salv.backend.context import Context
    from salv.backend.targets import find_target

    context = Context(settings)
    return context, find_target(settings, context.store, host and str(host), project, task)


def say(lines: Iterable[str], error: bool = False) -> None:
    """Users' text may hold control characters, which must not reach the terminal."""
    for line in lines:
        typer.echo("".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in line), err=error)
