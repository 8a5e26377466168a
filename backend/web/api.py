"""The JSON API, which the status page's buttons call too. docs/status.md describes it."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Path, Query
from pydantic import BaseModel, Field

from salv.backend.context import Context
from salv.backend.controls import Controls
from salv.backend.status.report import annotators, brief_report, full_report
from salv.backend.status.summary import crew_status
from salv.backend.store.tables import Project
from salv.backend.targets import HostOfProject

Number = Annotated[int, Path(ge=0, lt=2**62)]
Page = Annotated[int, Query(ge=1, le=10**6)]
PROJECT = "/projects/{host}/{number}"


class _Rollback(BaseModel, extra="forbid"):
    model: Annotated[int, Field(ge=0, lt=2**31)] | None = None


class _Selector(BaseModel, extra="forbid"):
    selector: Annotated[str, Field(max_length=100)]


class _Annotator(BaseModel, extra="forbid", coerce_numbers_to_str=True):
    annotator: str
    left_out: bool


def project_at(context: Context, host: str, number: int) -> Project:
    if project := context.store.find(host, number):
        return project
    raise HTTPException(404, f"SALV has no {host} project {number}.")


def everything(context: Context) -> dict[str, Any]:
    """A number is used again when a server is set up anew, and then stands for the newest project."""
    projects = {(project.host, project.remote_id): project for project in context.store.projects()}
    reports = [brief_report(context, project) for project in projects.values()]
    return {"workers": crew_status(context.store), "projects": reports}


def api_routes(context: Context) -> APIRouter:
    routes = APIRouter(prefix="/api")

    def controls(host: str, number: int) -> Controls:
        return Controls(context.settings.home, context.store, project_at(context, host, number))

    def told(lines: list[str]) -> dict[str, str]:
        return {"detail": " ".join(lines)}

    @routes.get("/status")
    def status() -> dict[str, Any]:
        return everything(context)

    @routes.get(PROJECT)
    def project(host: HostOfProject, number: Number, page: Page = 1) -> dict[str, Any]:
        return full_report(context, project_at(context, host, number), page)

    @routes.post(f"{PROJECT}/train", status_code=202)
    def train(host: HostOfProject, number: Number) -> dict[str, str]:
        """Any body is ignored, so that any system's webhook can call it."""
        return told(controls(host, number).retrain())

    @routes.post(f"{PROJECT}/rollback")
    def rollback(host: HostOfProject, number: Number, wish: _Rollback | None = None) -> dict[str, str]:
        return told(controls(host, number).roll_back(wish.model if wish else None))

    @routes.post(f"{PROJECT}/release")
    def release(host: HostOfProject, number: Number) -> dict[str, str]:
        return told(controls(host, number).release())

    @routes.post(f"{PROJECT}/selector")
    def selector(host: HostOfProject, number: Number, wish: _Selector) -> dict[str, str]:
        return told(controls(host, number).choose_selector(wish.selector))

    @routes.post(f"{PROJECT}/annotators")
    def annotator(host: HostOfProject, number: Number, wish: _Annotator) -> dict[str, str]:
        if wish.annotator not in annotators(context, project_at(context, host, number)):
            raise HTTPException(404, "No annotator of that id has checked a frame of this project.")
        return told(controls(host, number).leave_out(wish.annotator, wish.left_out))

    return routes
