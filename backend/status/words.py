"""The status as `salv status` prints it."""

from collections.abc import Iterator
from typing import Any

from salv.backend.slips import describe_slips
from salv.backend.targets import LABEL_STUDIO, Target
from salv.classifiers.card import Summary
from salv.workflows.quality import Quality
from salv.workflows.trials import Trial

_MOST_TASKS_NAMED = 10


def describe(status: dict[str, Any]) -> Iterator[str]:
    yield f"The service is {'' if status['service_running'] else 'not '}running on {status['home']}."
    if workers := [own for own in status["workers"] if not own["is_service"]]:
        yield f"Workers: {', '.join(own['name'] + (' (trains)' if own['is_trainer'] else '') for own in workers)}."
    if not status["projects"]:
        yield "No projects yet. Add one with `salv connect label-studio --project ID`, or the same with cvat."
    for project in status["projects"]:
        in_cvat = project["host"] != LABEL_STUDIO
        name = f"CVAT {Target(project['host'], project['project'])}" if in_cvat else f"Project {project['project']}"
        yield f"\n{name}: {project['title']}{'' if project['active'] else ' (disconnected)'}"
        done = "submitted" if project["video_tasks"] else "checked"
        counts = "{checked} {done}, {skipped} skipped, {open} open".format(**project, done=done)
        yield f"  {'Frames:' if in_cvat else 'Tasks:':<9}{counts}"
        if in_cvat:
            yield "  Jobs:    {jobs}, {jobs_with_proposals} with proposals, {finished_jobs} finished".format(**project)
        if project["clips"]:
            yield "  Videos:  {clips}, with {clip_frames} frames".format(**project)
        if project["selector"]:
            where = ", in the tab 'SALV queue' only" if project["order_by_view"] else ""
            yield f"  Queue:   {project['queued']} {'issues' if in_cvat else 'tasks'} by {project['selector']}{where}"
        start = "another project's model" if project["inherited"] else "the base weights"
        model = "{model}, trained on {trained_on} frames".format(**project) if project["model"] else start
        model = "{model}, brought in as {source}".format(**project) if project["source"] else model
        yield f"  Model:   {model}"
        for own in project["models"]:
            if own["state"] == "serving" and own["trial"]:
                yield f"  Trial:   {Trial(**own['trial']).describe()}"
        if kept := [str(own["number"]) for own in project["models"] if own["is_kept"] and own["state"] != "serving"]:
            yield f"  Kept:    {', '.join(kept)}"
        if project["remark"]:
            yield f"  Note:    {project['remark']}"
        if project["left_out"]:
            yield f"  Note:    The work of {', '.join(project['left_out'])} is left out."
        if project["known_labels"] is not None:
            yield f"  Knows:   {', '.join(project['known_labels']) or 'none of the labels, until frames are checked'}"
        if project["classifier"]:
            yield f"  Classes: {Summary(**project['classifier']).describe()}"
        if project["video_tasks"]:
            yield "  Tracked: {tracked_videos} of {video_tasks} videos".format(**project)
        if project["frame_rate_warning"]:
            yield f"  Note:    {project['frame_rate_warning']}"
        if tasks := project["tasks_with_unlabelled_boxes"]:
            more = f", and {len(tasks) - _MOST_TASKS_NAMED} more" if len(tasks) > _MOST_TASKS_NAMED else ""
            named = ", ".join(map(str, tasks[:_MOST_TASKS_NAMED]))
            yield f"  Note:    Boxes were submitted without a label in task {named}{more}."
        for place, line in enumerate(Quality(**project["quality"]).describe() if project["quality"] else []):
            yield f"  {'' if place else 'Quality:':<9}{line}"
        for place, line in enumerate(describe_slips(project["slips"], "`salv status --json`")):
            yield f"  {'' if place else 'Slips:':<9}{line}"
        if mining := project["mining"]:
            yield f"  Mining:  {mining['state']}"
            yield from (f"{'':<11}{line}" for line in mining["report"])
        for job in project["running"]:
            yield f"  Running: {job['kind']}" + (" ({stage}, {done} of {total})".format(**job) if job["stage"] else "")
        for kind, problem in project["problems"].items():
            yield f"  Problem: {kind}: {problem}"
