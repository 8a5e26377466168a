"""The calls that write frame tasks and predictions to Label Studio."""

from collections.abc import Mapping, Sequence, Set

from salv.backend.label_studio.api import Api
from salv.backend.label_studio.config import Config
from salv.backend.label_studio.mirror import CLIP_KEY, FRAME_KEY
from salv.backend.remote import Json
from salv.core.errors import SalvError
from salv.core.frames import Frame

# Label Studio takes at most 100 files and 250 MB in a request; 25 frames of 8K video fit.
FRAMES_AN_UPLOAD = 25


def upload(api: Api, project_id: int, jpegs: Mapping[str, bytes]) -> dict[str, str]:
    """Return the address of each file by its name. No task is made."""
    files, path = [(name, (name, jpeg, "image/jpeg")) for name, jpeg in jpegs.items()], f"api/projects/{project_id}"
    ids = api.post(f"{path}/import", params={"commit_to_project": "false"}, files=files)["file_upload_ids"]
    uploads = [own["file"] for own in api.get(f"{path}/file-uploads", ids=str(ids))]
    return {name: "/data/" + next(own for own in uploads if own.endswith(name)) for name in jpegs}


def create_frame_tasks(
    api: Api, project_id: int, config: Config, jpegs: Mapping[Frame, bytes], clip_names: Mapping[str, str]
) -> None:
    """Upload the frames, so that no shared disk is needed, and then make their tasks in one step."""
    names = {frame: f"{frame.media}-{frame.number:06d}.jpg" for frame in jpegs}
    addresses = upload(api, project_id, {names[frame]: jpeg for frame, jpeg in jpegs.items()})
    tasks = []
    for frame, name in names.items():
        data: Json = {config.data_key: addresses[name]}
        tasks.append(
            {"data": {"video": clip_names[frame.media], **data, FRAME_KEY: frame.number, CLIP_KEY: frame.media}}
        )
    api.post(f"api/projects/{project_id}/import", tasks)


def add_predictions(api: Api, project_id: int, predictions: Sequence[Json], doubted: Set[int] = frozenset()) -> None:
    """The `doubted` tasks are asked first whether they have theirs already."""

    def has_landed(prediction: Json) -> bool:
        return _identity(prediction) in map(_identity, api.get("api/predictions/", task=prediction["task"]))

    predictions = [own for own in predictions if not (own["task"] in doubted and has_landed(own))]
    if not predictions:
        return
    # Label Studio drops an invalid prediction and still reports success.
    created = api.post(f"api/projects/{project_id}/import/predictions", predictions)["created"]
    if created != len(predictions):
        raise SalvError(f"Label Studio took {created} of {len(predictions)} predictions. Were labels just changed?")


def _identity(prediction: Json) -> object:
    """Regions' ids name the revision that they are from."""
    return prediction["model_version"], prediction["score"], [region.get("id") for region in prediction["result"]]


def rewrite_predictions(api: Api, project_id: int, predictions: Sequence[Json]) -> None:
    """Change each task's predictions of that version in place, since a table sorts by their mean score."""
    missing = []
    for prediction in predictions:
        existing = api.get("api/predictions/", task=prediction["task"])
        ids = [other["id"] for other in existing if other["model_version"] == prediction["model_version"]]
        for prediction_id in ids:
            api.patch(f"api/predictions/{prediction_id}/", result=prediction["result"], score=prediction["score"])
        if not ids:
            missing.append(prediction)
    add_predictions(api, project_id, missing)
