"""The commands that change which model serves."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from salv.backend.commands.options import STORE_SETTINGS, ProjectId, Server, TaskId, command, find, say
from salv.core.errors import SalvError

if TYPE_CHECKING:
    from salv.backend.settings import Settings


@command("train", "--project 1")
def train(
    settings: "Settings",
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    checkpoint: Annotated[
        Path | None, typer.Option(help="Instead, bring in this Ultralytics checkpoint, trained elsewhere.")
    ] = None,
) -> None:
    """Retrain now on everything checked, and wait for the new model. This ends a rollback's hold."""
    from salv.backend.cvat import orders as cvat
    from salv.backend.label_studio import orders
    from salv.backend.terminal import progress_bars

    if checkpoint and not checkpoint.is_file():
        raise SalvError(f"--checkpoint names {checkpoint}, which is not a file.")
    context, target = find(settings, host, project, task)
    with progress_bars() as progress:
        report = (cvat if target.in_cvat else orders).train(context, target, checkpoint, progress)
    say(report)


@command("rollback", "--project 1 --to 3", STORE_SETTINGS)
def rollback(
    settings: "Settings",
    project: ProjectId = None,
    task: TaskId = None,
    host: Server = None,
    out: Annotated[Path | None, typer.Option(help="Or the --out folder of `salv annotate` or `salv mine`.")] = None,
    to: Annotated[int | None, typer.Option(min=0, help="The model; 0 is the base. By default the one before.")] = None,
    release: Annotated[bool, typer.Option("--release", help="End the hold, and let training go on.")] = False,
) -> None:
    """Bring back an earlier model, and hold it: nothing is trained until you retrain or release it."""
    from salv.backend import controls
    from salv.core.files import WORKSPACE
    from salv.workflows.versions import Versions

    if release and to is not None:
        raise SalvError("Give either --to or --release.")
    if bool(out) == bool(project or task):
        raise SalvError("Give either --project ID, or --out with the folder of `salv annotate`.")
    if out:
        if not (out / WORKSPACE).is_dir():
            raise SalvError(f"{out} is not the --out folder of `salv annotate` or `salv mine`.")
        versions = Versions(out / WORKSPACE / "models")
        return say(controls.release(versions) if release else controls.roll_back(versions, to))
    context, target = find(settings, host, project, task)
    own = controls.Controls(settings.home, context.store, target.stored(settings, context.store))
    return say(own.release() if release else own.roll_back(to))
