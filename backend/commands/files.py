"""The commands that need no server."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from salv.backend.commands.options import (
    LOOP_SETTINGS,
    SELECTOR_HELP,
    SETTINGS,
    Ignore,
    OutputFormat,
    Preview,
    command,
    say,
)

if TYPE_CHECKING:
    from salv.backend.settings import Settings


@command(
    "annotate",
    "drive.mp4 --labels car,person --out round --checked checked.json",
    LOOP_SETTINGS,
)
def annotate(
    settings: "Settings",
    source: Annotated[Path, typer.Argument(help="A video, or a folder of images.")],
    labels: Annotated[str, typer.Option(help="Names with commas between them.")],
    out: Annotated[Path, typer.Option(help="Gets annotations.json and next.txt, and keeps the model.")],
    checked: Annotated[Path | None, typer.Option(help="All the frames checked so far, in any format.")] = None,
    count: Annotated[int, typer.Option("--next", min=0, help="How many frames to name in next.txt.")] = 10,
    selector: Annotated[str, typer.Option(help=SELECTOR_HELP)] = "auto",
    tracking: Annotated[bool, typer.Option(help="Link boxes through the video, or take each frame alone.")] = True,
    ignore: Ignore = None,
    preview: Preview = False,
    kind: OutputFormat = "coco",
) -> None:
    """Run one round with no server: train on the checked frames, propose boxes, and name the next frames."""
    from salv.backend.annotate import Wishes, annotate
    from salv.backend.terminal import progress_bars

    with progress_bars() as progress:
        wishes = Wishes(count, selector, tracking, preview, kind, ignore or [])
        report = annotate(settings, source, labels, out, checked, wishes, progress)
    say(report)


@command(
    "unify",
    "street-2023 cvat:4 --out united",
    [name for name in SETTINGS if name not in ("password", "target_f1", "audits") and not name.endswith("_seconds")],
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
        say(proposal)
        return yes or (sys.stdin.isatty() and typer.confirm("Go on with this mapping?"))

    unify(Context(settings), datasets, Wishes(out, mapping, confirm, kind, review, org), say)
