"""The commands that run the service, and look after what it stores."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from salv.backend import DEFAULT_PORT
from salv.backend.commands.options import SERVICE_SETTINGS, STORE_SETTINGS, command, say

if TYPE_CHECKING:
    from salv.backend.settings import Settings


@command("serve", "--port 9090", SERVICE_SETTINGS)
def serve(
    settings: "Settings",
    host: Annotated[str, typer.Option(help="Any address but loopback needs SALV_PASSWORD.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = DEFAULT_PORT,
) -> None:
    """Run the service: answer Label Studio and CVAT, keep the queue filled, train, and show the status page."""
    from salv.backend import service

    service.serve(settings, host, port)


@command("worker", "--database-url postgresql://salv@db/salv --home /mnt/salv", SERVICE_SETTINGS)
def worker(
    settings: "Settings",
    trainer: Annotated[bool | None, typer.Option(help="Take the training. By default, if there is a GPU.")] = None,
) -> None:
    """Take jobs off the service. It needs the service's settings, its PostgreSQL, and SALV_HOME on shared storage."""
    from salv.backend.jobs.worker import work

    work(settings, trainer)


@command("backup", "salv-monday.zip", STORE_SETTINGS)
def backup(settings: "Settings", file: Annotated[Path, typer.Argument(help="A new ZIP file.")]) -> None:
    """Save the store, the models and the imported videos. The service may go on running."""
    from salv.backend.backup import back_up
    from salv.backend.terminal import progress_bars

    with progress_bars() as progress:
        report = back_up(settings, file, progress)
    say(report)


@command("restore", "salv-monday.zip", STORE_SETTINGS)
def restore(
    settings: "Settings",
    file: Annotated[Path, typer.Argument(help="From `salv backup`.")],
    replace: Annotated[bool, typer.Option("--replace", help="Also for projects that are there already.")] = False,
) -> None:
    """Put a backup's projects back, on SQLite or PostgreSQL. The service may go on running."""
    from salv.backend.restore import restore
    from salv.backend.terminal import progress_bars

    with progress_bars() as progress:
        report = restore(settings, file, replace, progress)
    say(report)
