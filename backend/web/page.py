"""The status page. Its addresses are relative, so that it works under any path behind a proxy."""

from pathlib import Path
from typing import Any

import jinja2
from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse

from salv.backend.context import Context
from salv.backend.status.pace import LEAST_DRAWN, LEAST_FRAMES
from salv.backend.status.report import full_report
from salv.backend.targets import HostOfProject, Target
from salv.backend.web.api import PROJECT, Number, Page, everything, project_at
from salv.selectors.catalogue import CLIP_SELECTORS

_FOLDER = Path(__file__).parent
_HEADERS = {
    # Inline style attributes place the marks. Nothing else inline runs, and no other site may frame the buttons.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; style-src-attr 'unsafe-inline'; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
}


def duration(seconds: float) -> str:
    minutes = round(abs(seconds) / 60)
    if abs(seconds) < 90:
        return f"{abs(seconds):.0f} s"
    return f"{minutes} min" if minutes < 100 else f"{minutes / 60:,.1f} h"


def page_routes(context: Context) -> APIRouter:
    routes = APIRouter()
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
    )
    templates.filters["duration"] = duration
    templates.globals |= {
        "Target": Target,
        "selectors": list(CLIP_SELECTORS),
        "least_frames": LEAST_FRAMES,
        "least_drawn": LEAST_DRAWN,
    }

    def render(name: str, **values: Any) -> HTMLResponse:
        return HTMLResponse(templates.get_template(name).render(values).encode(errors="replace"), headers=_HEADERS)

    @routes.get("/")
    def overview() -> HTMLResponse:
        return render("overview.html", root="./", **everything(context))

    @routes.get(PROJECT)
    def project(host: HostOfProject, number: Number, page: Page = 1) -> HTMLResponse:
        report = full_report(context, project_at(context, host, number), page)
        return render("project.html", root="../../", project=report, page=page)

    @routes.get("/status.css")
    def style() -> FileResponse:
        return FileResponse(_FOLDER / "status.css", headers={"Cache-Control": "no-cache"})

    @routes.get("/status.js")
    def script() -> FileResponse:
        return FileResponse(_FOLDER / "status.js", media_type="text/javascript", headers={"Cache-Control": "no-cache"})

    return routes
