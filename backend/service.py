"""Starting SALV's background work, and its HTTP server."""

import ipaddress
import logging
import os
import signal
import socket
import threading

import uvicorn
from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from filelock import Timeout
from sqlalchemy.exc import OperationalError

from salv.backend.context import Context
from salv.backend.cvat import webhook
from salv.backend.cvat.routes import cvat_routes
from salv.backend.home import Identity, service_lock
from salv.backend.jobs.scheduler import Scheduler
from salv.backend.label_studio.protocol import Protocol
from salv.backend.label_studio.routes import label_studio_routes
from salv.backend.settings import Settings
from salv.backend.store import workers
from salv.backend.store.database import problem_of
from salv.backend.web.api import api_routes
from salv.backend.web.guard import Guard
from salv.backend.web.metrics import Metrics
from salv.backend.web.page import page_routes
from salv.core.errors import SalvError
from salv.core.progress import no_progress
from salv.workflows.base_model import Base

log = logging.getLogger(__name__)


def start_service(settings: Settings) -> tuple[Context, Scheduler]:
    """Take charge of `SALV_HOME` until the process ends. This returns quickly; slow steps go on behind."""
    context = Context(settings)
    lock = service_lock(settings.home)
    try:
        lock.acquire(timeout=1)
    except Timeout as error:
        raise SalvError(f"Another SALV service is using {settings.home}. Stop it, or set another SALV_HOME.") from error
    identity = Identity.bind(settings.home, context.store.is_sqlite)
    for other in workers.living(context.store):
        if other.id == workers.SERVICE and (other.rules or {}).get("SALV_HOME") != identity.name:
            raise SalvError(f"The service {other.name} is using this database with another SALV_HOME. Stop it first.")
    if settings.weights and settings.weights.exists():
        context.base.weights.fingerprint  # noqa: B018 - found now, so that the first /setup sees changed weights
    scheduler = Scheduler(context, lock)
    scheduler.start()
    threading.Thread(target=_warm_up, args=[context], daemon=True).start()
    return context, scheduler


def _warm_up(context: Context) -> None:
    try:
        context.base.model(no_progress)
        log.info("Ready, with the weights %s.", context.base.weights.path)
        if context.settings.cvat_url:
            context.cvat.get("users/self")
        if context.settings.label_studio_url or not context.settings.cvat_url:
            context.api.get("api/current-user/whoami")
    except SalvError as error:
        log.error("%s", error)


def create_app(context: Context, scheduler: Scheduler) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, password=context.settings.plain_password, signed=f"{webhook.PATH}/")
    app.include_router(label_studio_routes(Protocol(context, scheduler)))
    app.include_router(cvat_routes(context, scheduler))
    metrics = Metrics(context, scheduler.jobs)
    app.add_middleware(metrics.timing)
    for routes in (page_routes(context), api_routes(context), metrics.routes):
        app.include_router(routes)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "UP"}

    @app.exception_handler(SalvError)
    def refuse(request: Request, error: SalvError) -> JSONResponse:
        log.warning("%s: %s", request.url.path, error)
        return JSONResponse({"detail": problem_of(error, context.settings)}, 422)

    @app.exception_handler(OSError)
    @app.exception_handler(OperationalError)
    def apologise(request: Request, error: Exception) -> JSONResponse:
        """The database is away or the disk is full, which the background work has logged."""
        return JSONResponse({"detail": problem_of(error, context.settings)}, 503)

    @app.exception_handler(RequestValidationError)
    def explain(request: Request, error: RequestValidationError) -> JSONResponse:
        """FastAPI's own reply would repeat the request, which holds a token."""
        first = error.errors()[0]
        if first["loc"] == ("body",):
            return JSONResponse({"detail": "Send a JSON object, with Content-Type: application/json."}, 422)
        return JSONResponse({"detail": f"{'.'.join(map(str, first['loc']))}: {first['msg']}"}, 422)

    return app


def serve(settings: Settings, host: str, port: int) -> None:
    password = settings.plain_password
    try:
        family, *_, address = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
        if not (password or ipaddress.ip_address(address[0]).is_loopback):
            raise SalvError(f"Other machines could reach SALV on {host}, so it needs SALV_PASSWORD.")
        listener = socket.create_server(address[:2], family=family)
        # Connections inherit this. Without it, each answer on a kept connection waits 40 ms for an acknowledgement.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        raise SalvError(f"SALV can't listen on {host}:{port}: {error.strerror}.") from error
    if settings.weights or settings.classifier_weights:
        # Weights that the user named and that can't be read stop the service before it starts.
        Base(settings.home, settings.weights, settings.classifier_weights).model(no_progress)
    app = create_app(*start_service(settings))
    log.info("Listening on http://%s:%d, with the status page there and its files in %s.", host, port, settings.home)
    # Uvicorn passes the signal on once it has stopped. As a container's first process, SALV would ignore it.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        config = uvicorn.Config(app, log_config=None, log_level="warning", timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])
    except KeyboardInterrupt:
        # Jobs resume at the next start, so there is no reason to wait for their threads.
        os._exit(0)
