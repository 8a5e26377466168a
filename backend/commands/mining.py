"""The command that finds frames in long footage."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from salv.backend.commands.options import FORMATS, SETTINGS, Ignore, ProjectId, Server, command, find, say
from salv.core.errors import SalvError

if TYPE_CHECKING:
    from salv.backend.settings import Settings


class Camera(StrEnum):
    FIXED = "fixed"
    MOVING = "moving"


def _published(*names: str, **details: Any) -> Any:
    return typer.Option(*names, rich_help_panel="The papers' settings", **details)


@command(
    "mine",
    "recordings/ --labels car,person --out gate --frames 50",
    [name for name in SETTINGS if name not in ("password", "target_f1", "audits")],
)
def mine(
    settings: "Settings",
    out: Annotated[Path | None, typer.Option(help="Gets the frames, their pre-labels and a contact sheet.")] = None,
    sources: Annotated[
        list[str] | None, typer.Argument(help="Videos, folders of them, rtsp:// or http:// streams, or camera:0.")
    ] = None,
    camera: Annotated[Camera | None, typer.Option(help="Left out, it is detected as the footage goes.")] = None,
    labels: Annotated[str | None, typer.Option(help="Names with commas between; by default all that it knows.")] = None,
    frames: Annotated[
        int | None, typer.Option(min=1, max=2000, help="The most to keep; of a stream, in an hour. 200 by default.")
    ] = None,
    ignore: Ignore = None,
    kind: Annotated[str | None, typer.Option("--format", help=FORMATS)] = None,
    project: ProjectId = None,
    host: Server = None,
    checked: Annotated[Path | None, typer.Option(help="All the mined frames checked so far, to retrain on.")] = None,
    target_map: Annotated[
        float | None, typer.Option(min=0.01, max=1, help="Hold frames back to measure mAP@0.5, and stop at this.")
    ] = None,
    minutes: Annotated[float | None, typer.Option(min=0.01, help="Watch a stream this long, not until Ctrl-C.")] = None,
    again: Annotated[bool, typer.Option("--again", help="Also mine the recordings that were mined before.")] = False,
    background: Annotated[
        bool, typer.Option("--background", help="With --project: leave it to the service, as a job.")
    ] = False,
    stop: Annotated[bool, typer.Option("--stop", help="With --project: end the service's mining.")] = False,
    as_published: Annotated[bool, _published("--as-published", help="Run either method as its paper has it.")] = False,
    ssim: Annotated[float | None, _published(min=0.01, max=1, help="Below this a scene is new.")] = None,
    distance: Annotated[int | None, _published(min=1, help="Frames between the two that are compared.")] = None,
    blur: Annotated[float | None, _published(min=0, help="The least variance of the Laplacian.")] = None,
    compare_area: Annotated[str | None, _published(help="What is compared, written as for --ignore.")] = None,
    per_scene: Annotated[int | None, _published(min=1, max=5, help="The most frames of one scene.")] = None,
) -> None:
    """Find the few frames worth labelling in long footage. Run it again on the next recordings."""
    from salv.backend.mine.command import Wishes, mine
    from salv.backend.terminal import progress_bars
    from salv.workflows.mining.moving import MOST_A_SCENE, SceneRules
    from salv.workflows.mining.watch import Method

    if (background or stop) and not project:
        raise SalvError("--background and --stop need --project.")
    if stop:
        from salv.backend.mine.job import stop_order

        return say(stop_order(*find(settings, host, project, None)))
    if out is None:
        raise SalvError("Name a folder for the frames with --out.")
    if camera == Camera.FIXED and any(own is not None for own in (ssim, distance, blur, compare_area, per_scene)):
        raise SalvError("--ssim, --distance, --blur, --compare-area and --per-scene are for a moving camera.")
    # With a budget, many frames are offered and then thinned out.
    per_scene = per_scene or (MOST_A_SCENE if frames or as_published or ssim or distance else 1)
    rules = SceneRules(per_scene, blur, ssim, distance, compare_area)
    method = Method(camera and str(camera), as_published, rules, tuple(ignore or ()))
    wishes = Wishes(out, method, frames, labels, kind, checked, target_map, minutes, again, project, host and str(host))
    if background:
        from salv.backend.mine.job import place_order

        return say(place_order(*find(settings, host, project, None), sources or [], wishes))
    with progress_bars() as progress:
        report = mine(settings, sources or [], wishes, say, progress)
    return say(report)
