"""All that the status page and its API say of one project."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache
from typing import Any

from salv.backend.context import Context
from salv.backend.cvat import overview as cvat
from salv.backend.home import project_folder
from salv.backend.label_studio import overview as label_studio
from salv.backend.status.facts import Effort, Overview
from salv.backend.status.pace import Pace, fit_pace, time_left, time_saved
from salv.backend.status.summary import project_status
from salv.backend.status.timelines import CLIPS_A_PAGE, timelines
from salv.backend.store.tables import Project
from salv.backend.targets import LABEL_STUDIO
from salv.core.fixes import ACTIONS
from salv.workflows.quality import Quality


def brief_report(context: Context, project: Project) -> dict[str, Any]:
    settings = context.settings
    efforts, pace = _work(context, project.id, project.checks_changed_at, project.read_whole_at)
    quality = Quality.read(project_folder(settings.home, project.id))
    return project_status(settings, context.store, project, running=True) | {
        "pace": asdict(pace),
        "time_saved": time_saved(efforts, pace),
        "seconds_left": time_left(quality, efforts, pace, settings.policy.costs),
    }


def full_report(context: Context, project: Project, page: int = 1) -> dict[str, Any]:
    efforts, _ = _work(context, project.id, project.checks_changed_at, project.read_whole_at)
    footage = _overview(project).footage(context, project)
    return brief_report(context, project) | {
        "proposals": _proposals(project, efforts),
        "timelines": timelines(footage, project_folder(context.settings.home, project.id), page),
        "timeline_pages": math.ceil(len(footage.clips) / CLIPS_A_PAGE),
    }


def annotators(context: Context, project: Project) -> set[str]:
    efforts = _overview(project).efforts(context, project)
    return {*(effort.author for effort in efforts if effort.author), *(project.left_out or ())}


def _overview(project: Project) -> Overview:
    return (label_studio if project.host == LABEL_STUDIO else cvat).OVERVIEW


@lru_cache(maxsize=64)
def _work(context: Context, project_id: int, *changed_at: float) -> tuple[list[Effort], Pace]:
    project = context.store.project(project_id)
    efforts = _overview(project).efforts(context, project)
    return efforts, fit_pace(efforts, context.settings.policy.costs)


def _proposals(project: Project, efforts: Sequence[Effort]) -> dict[str, list[dict[str, Any]]]:
    """Count what people did, on the frames that had proposals."""
    by_model: dict[int, Counter[str]] = defaultdict(Counter)
    by_class: dict[str, Counter[str]] = defaultdict(Counter)
    by_author: dict[str | None, Counter[str]] = defaultdict(Counter, {own: Counter() for own in project.left_out or ()})
    for effort in efforts:
        by_author[effort.author]["frames"] += 1
        if effort.model is not None:
            by_model[effort.model]["frames"] += 1
            for label, counts in effort.fixes.items():
                by_class[label]["frames"] += 1
                for tally in (by_model[effort.model], by_class[label], by_author[effort.author]):
                    tally.update(counts)

    def row(tally: Counter[str], **about: object) -> dict[str, Any]:
        return about | {key: tally[key] for key in ("frames", *ACTIONS)}

    names, left_out = project.people or {}, project.left_out or ()
    return {
        "by_model": [row(by_model[number], model=number) for number in sorted(by_model, reverse=True)],
        "by_class": [row(by_class[label], label=label) for label in sorted(by_class)],
        "by_annotator": [
            row(by_author[own], annotator=own, name=names.get(own or "", own), left_out=own in left_out)
            for own in sorted(by_author, key=lambda own: names.get(own or "", own or ""))
        ],
    }
