"""The HTTP routes that Label Studio calls."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from fastapi import APIRouter
from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool

from salv.backend.label_studio.protocol import START_TRAINING, Protocol

_Id = Annotated[int, Field(ge=0, lt=2**63)]
_REQUESTS_AT_ONCE = 128


class _Setup(BaseModel, coerce_numbers_to_str=True):
    project: str
    config: str = Field(alias="schema")


class _Task(BaseModel):
    id: _Id = 0
    data: dict[str, Any]


class _Context(BaseModel):
    result: list[dict[str, Any]] | None = None


class _Params(BaseModel):
    context: _Context | None = None


class _Predict(BaseModel, coerce_numbers_to_str=True):
    project: str
    label_config: str
    tasks: list[_Task]
    params: _Params | None = None


class _Project(BaseModel):
    id: _Id


class _Event(BaseModel):
    action: str
    project: _Project | None = None


def label_studio_routes(protocol: Protocol) -> APIRouter:
    routes = APIRouter()
    waiting = ThreadPoolExecutor(_REQUESTS_AT_ONCE, "request")

    @routes.post("/setup")
    def setup(request: _Setup) -> dict[str, str]:
        return {"model_version": protocol.version(request.project, request.config)}

    @routes.post("/predict")
    async def predict(request: _Predict) -> dict[str, Any]:
        tasks = [task.model_dump() for task in request.tasks]
        drawn = request.params.context.result if request.params and request.params.context else None
        # Not on FastAPI's threads: slow predictions must leave those free for /setup and webhooks.
        predictions = await asyncio.get_running_loop().run_in_executor(
            waiting, protocol.predict, request.project, request.label_config, tasks, drawn
        )
        # Label Studio needs an entry for every task, and reads an empty list as "no prediction".
        return {"results": [prediction or [] for prediction in predictions]}

    @routes.post("/webhook")
    async def webhook(event: _Event) -> dict[str, str]:
        """Only a request to train touches the store, so no other event waits for a thread."""
        if event.project and event.action == START_TRAINING:
            await run_in_threadpool(protocol.event, event.action, event.project.id)
        elif event.project:
            protocol.event(event.action, event.project.id)
        return {"status": "ok"}

    @routes.get("/versions")
    def versions() -> dict[str, list[str]]:
        """Label Studio can't choose among SALV's models, so none are offered."""
        return {"versions": []}

    return routes
