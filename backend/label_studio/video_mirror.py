"""Finding out which key frames of a submitted video came from a model, so that only the others count as checked."""

from sqlalchemy import select

from salv.backend.label_studio.api import Api
from salv.backend.label_studio.config import Config
from salv.backend.label_studio.video_results import as_document, read_regions
from salv.backend.remote import Json
from salv.backend.store.database import Store
from salv.backend.store.tables import CheckRow


def read_video_annotation(
    api: Api, store: Store, project_id: int, task_id: int, annotation: Json, config: Config
) -> tuple[Json, Json]:
    """Return the check's content, and the key frames that were proposed.

    Those are fetched once and then kept, since predictions can be deleted. They may be another backend's.
    """
    regions = list(read_regions(annotation["result"], config))
    with store.begin() as session:
        kept = session.scalar(select(CheckRow.proposed).filter_by(project_id=project_id, task_id=task_id))
    written = dict((kept or {}).get("key_frames", {}))
    if new := {region.id for region in regions if region.predicted} - written.keys():
        written |= dict.fromkeys(new)
        # Another backend may reuse its ids, so the prediction that was shown has the last word.
        predictions = api.get("api/predictions/", task=task_id)
        for prediction in sorted(predictions, key=lambda p: p["id"] == annotation.get("parent_prediction")):
            written |= {r.id: r.keys for r in read_regions(prediction["result"], config) if r.id in new}
    return as_document(regions, written), {"key_frames": written}
