"""A CVAT project as the status page sees it. What was proposed is known for the frames of the queue."""

from salv.backend.context import Context
from salv.backend.cvat.labels import Labels
from salv.backend.cvat.mirror import known_jobs
from salv.backend.home import project_folder
from salv.backend.status.facts import Effort, Footage, Mark, Overview
from salv.backend.store.tables import Project
from salv.core.boxes import mostly_inside
from salv.core.fixes import count_fixes
from salv.workflows.forecasts import Forecasts


def _efforts(context: Context, project: Project) -> list[Effort]:
    labels = Labels.model_validate_json(project.config or "{}")
    forecasts, efforts = Forecasts(project_folder(context.settings.home, project.id)).read(), []
    for job in known_jobs(context.store, project.id).values():
        for number, stored in job.reading.checks.items():
            effort = Effort(job.reading.assignee, None, None, {})
            if stored.asked and (forecast := forecasts.get(job.layout.frame(number).key)):
                check, proposed = stored.as_check(labels), forecast.proposed
                fixes = count_fixes(proposed[~mostly_inside(proposed.xyxyn, check.unknown)], check.boxes)
                effort = effort._replace(model=forecast.model, fixes=fixes)
            efforts.append(effort)
    return efforts


def _footage(context: Context, project: Project) -> Footage:
    footage = Footage({}, [])
    for job in known_jobs(context.store, project.id).values():
        layout, page = job.layout, context.settings.cvat_links
        # Ground truth would give away people's tests.
        if layout.is_video and not layout.is_truth:
            length = max(layout.last + 1, footage.clips.get(layout.clip, ("", 0))[1])
            footage.clips[layout.clip] = f"{layout.names[0]} (task {layout.task})", length
            footage.marks.extend(
                Mark(layout.frame(n), "checked", f"{page}/{layout.page(n)}") for n in job.reading.checks
            )
            footage.marks.extend(Mark(layout.frame(n), "queued", f"{page}/{layout.page(n)}") for n in job.reading.asked)
    return footage


OVERVIEW = Overview(_efforts, _footage)
