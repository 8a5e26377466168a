"""Making "Label All Tasks" follow the queue.

With uncertainty sampling, Label Studio serves the task with the lowest score among the predictions whose
version is the project's. Those are the ranking predictions. A prediction that is on someone's screen can't
be deleted without breaking Submit, so a new order is a new round of predictions with lower scores.
"""

from salv.backend.label_studio.api import Api, condition
from salv.backend.remote import ApiError, Json

SAMPLING = "Uncertainty sampling"
VIEW_TITLE = "SALV queue"
MOST_RANKED_A_ROUND = 1000
# After every round's: for tasks that only keep people at work while the next round is worked out.
STOPGAP_RANK = 1 - 1e-10

_PROBE_TASKS = 100
_PROBE_CONFIG = '<View><Text name="t" value="$t"/><Choices name="c" toName="t"><Choice value="c"/></Choices></View>'
_PROBE_TITLE = "SALV order check (temporary)"


def rank_score(round_number: int, position: int) -> float:
    """Good for a million rounds."""
    return 1 - (round_number - position / MOST_RANKED_A_ROUND) * 1e-6


def honours_order(api: Api) -> bool:
    """Try the recipe on a throwaway project: asking a real one for its next task would lock that task.

    The settings page offers this sampling to Enterprise customers only, so any release might ignore it.
    """
    project = api.post("api/projects/", {"title": _PROBE_TITLE, "label_config": _PROBE_CONFIG})["id"]
    try:
        first = _PROBE_TASKS // 3
        tasks = [
            {"data": {"t": str(n)}, "predictions": [{"result": [], "model_version": "v", "score": 0.5 * (n != first)}]}
            for n in range(_PROBE_TASKS)
        ]
        api.post(f"api/projects/{project}/import", tasks)
        try:
            api.patch(f"api/projects/{project}/", sampling=SAMPLING, model_version="v")
        except ApiError as error:
            if error.status in (400, 403):
                return False
            raise
        return bool(api.get(f"api/projects/{project}/next/")["data"]["t"] == str(first))
    finally:
        api.delete(f"api/projects/{project}/")


def queue_view(project_id: int) -> Json:
    """Return a Data Manager tab that lists the queued tasks in order."""
    conditions = [
        condition("predictions_score", "empty", "Number", False),
        condition("total_annotations", "equal", "Number", 0),
    ]
    filters = {"conjunction": "and", "items": conditions}
    return {
        "project": project_id,
        "data": {"title": VIEW_TITLE, "ordering": ["tasks:predictions_score"], "filters": filters},
    }
