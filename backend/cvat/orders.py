"""`salv train` and `salv export` on a CVAT project."""

from pathlib import Path

import numpy as np

from salv.backend.context import Context
from salv.backend.cvat.checks import track_number
from salv.backend.cvat.host import CvatHost
from salv.backend.cvat.job import Job
from salv.backend.cvat.link import Remote
from salv.backend.home import service_is_running
from salv.backend.hosts import do_work
from salv.backend.orders import bring_in, train_now
from salv.backend.targets import Target
from salv.core.boxes import Boxes, Floats
from salv.core.errors import SalvError
from salv.core.frames import Check, Frame
from salv.core.progress import Progress
from salv.workflows.export import Choices, Footage, export

# CVAT does not say how fast a video plays.
_PREVIEW_RATE = 25


def train(context: Context, target: Target, checkpoint: Path | None, progress: Progress) -> list[str]:
    host = _caught_up(context, target, progress)
    if not host.project.active:
        raise SalvError(f"The {target} is disconnected. Run `salv connect cvat {target.option}`.")
    report = bring_in(host, checkpoint) if checkpoint else train_now(host)
    if service_is_running(context.settings.home):
        return [*report, "The service now writes its proposals. Open editors need a reload to show them."]
    for kind in ("tend", "queue", "refresh"):
        do_work(context, kind, host.project.id, progress)
    return [*report, "Its proposals are written. Open editors need a reload to show them."]


def export_project(context: Context, target: Target, choices: Choices, progress: Progress) -> list[str]:
    """A finished job goes out as people left it."""
    host = _caught_up(context, target, progress)
    names: dict[str, str] = {}
    submitted: dict[Frame, Boxes] = {}
    for known in host.jobs.values():
        layout = known.layout
        names |= {
            frame.media: layout.names[0 if layout.is_video else n - layout.first] for frame, n in layout.frames.items()
        }
        if known.reading.is_finished and not layout.is_truth:
            with Job.open(host.link, layout.job) as job:
                submitted |= _shown(job)
    survey = host.survey()

    def times(clip: str) -> Floats:
        return np.arange(survey.clips[clip] + 1) / _PREVIEW_RATE

    # Two jobs number their tracks apart, so a frame's check and its other boxes must come from one of them.
    submitted = {frame: boxes for frame, boxes in submitted.items() if _has_all(boxes, survey.checks.get(frame))}
    report = export(host, host.loop, Footage(names, times, submitted), choices, progress)
    return report + host.notes_on_export()


def _has_all(boxes: Boxes, check: Check | None) -> bool:
    return check is None or bool(np.isin(check.boxes.tracks, boxes.tracks).all())


def _shown(job: Job) -> dict[Frame, Boxes]:
    contents, found = job.contents, dict.fromkeys(job.layout.frames, Boxes.of())
    rows = contents.rows[contents.is_trusted]
    for number, places in rows.by_frame().items():
        owners = [contents.boxed[owner] for owner in rows.owners[places]]
        found[job.layout.frame(number)] = Boxes.of(
            (rows.xyxy[places] / job.layout.scale(number)).clip(0, 1),
            [contents.labels.names[held.piece.label] for held in owners],
            tracks=[track_number(held) for held in owners],
        )
    return found


def _caught_up(context: Context, target: Target, progress: Progress) -> CvatHost:
    project = Remote.open(context.cvat, target).stored(context.store)
    if project is None:
        raise SalvError(f"{context.settings.home} has no {target}. Connect it first, or set SALV_HOME.")
    host = CvatHost(context, project, progress)
    host.catch_up()
    return host
