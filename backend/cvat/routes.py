"""The HTTP routes that CVAT, and the function that forwards from its "AI Tools", call."""

import hashlib
import hmac
from typing import Annotated

from fastapi import APIRouter, HTTPException, Request
from pydantic import Base64Bytes, BaseModel, Field
from starlette.concurrency import run_in_threadpool

from salv.backend.context import Context
from salv.backend.cvat import webhook, work
from salv.backend.cvat.link import Connection
from salv.backend.cvat.pictures import PictureModel
from salv.backend.jobs.scheduler import Scheduler
from salv.backend.targets import Target
from salv.core.images import decode_image

_Id = Annotated[int, Field(ge=1, lt=2**62)]


class _Picture(BaseModel):
    image: Base64Bytes
    threshold: Annotated[float, Field(ge=0, le=1)] | None = None
    project: _Id | None = None
    task: _Id | None = None


def cvat_routes(context: Context, scheduler: Scheduler) -> APIRouter:
    routes = APIRouter()

    @routes.post(webhook.PATH + "/{project_id}")
    async def event(project_id: int, request: Request) -> dict[str, str]:
        """An event only says when to look. SALV's own writes cause some too, and the look finds nothing to do."""
        projects = await run_in_threadpool(context.store.projects)
        project = next((own for own in projects if own.id == project_id), None)
        secret = Connection.of(project).secret
        signature = "sha256=" + hmac.new(secret.encode(), await request.body(), hashlib.sha256).hexdigest()
        if not (
            project
            and secret
            and hmac.compare_digest(signature.encode(), request.headers.get("x-signature-256", "").encode())
        ):
            raise HTTPException(401, "The signature is not that of this project's webhook.")
        # Writing is due only once the job has been quiet for a while, and no event says so.
        scheduler.hear(Target.of(project))
        scheduler.hint(project_id, for_s=work.QUIET_S + 2)
        return {"status": "ok"}

    @routes.post("/cvat/detect")
    def detect(request: _Picture) -> list[dict[str, object]]:
        model = PictureModel(context, request.project, request.task)
        return [
            {"label": label, "type": "rectangle", "points": corners, "confidence": f"{score:.3f}"}
            for corners, label, score in model.boxes(decode_image(request.image, "The image"), request.threshold)
        ]

    return routes
