"""Metrics for Prometheus. All but the requests' times are read from the store at each scrape, so workers need none."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from salv.backend.context import Context
from salv.backend.jobs.engine import Jobs
from salv.backend.web.api import everything

# Label Studio waits 1 s for /health and a webhook, 3 s for /setup, and 100 s for /predict.
_BUCKETS_S = 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 3, 10, 30, 100
_OF_A_PROJECT = {
    "frames_checked": ("Checked tasks or frames.", lambda project: project["checked"]),
    "frames_queued": ("Tasks or frames in the queue.", lambda project: project["queued"]),
    "model": ("The number of the model that serves.", lambda project: project["model"]),
    "model_held": ("1 while a rollback holds the model.", lambda project: project["held"]),
    "slips": ("Suspected slips.", lambda project: len(project["slips"])),
    "jobs_running": ("Jobs at work.", lambda project: len(project["running"])),
    "problems": ("Kinds of work whose last try failed.", lambda project: len(project["problems"])),
    "estimated_f1": ("Of the unchecked frames, once there are audits.", lambda project: _audited_f1(project)),
    "estimated_seconds_left": ("People's time to the target.", lambda project: project["seconds_left"]),
}


def _audited_f1(project: dict[str, Any]) -> float | None:
    return quality["f1"] if (quality := project["quality"]) and quality["audited"] else None


class _Standing(Collector):
    def __init__(self, context: Context, jobs: Jobs) -> None:
        self._context = context
        self._jobs = jobs

    def collect(self) -> Iterator[GaugeMetricFamily]:
        gauges = []
        with suppress(OperationalError):
            gauges = list(self._gauges())
        yield GaugeMetricFamily("salv_store_up", "1 if the database answers.", bool(gauges))
        yield from gauges

    def _gauges(self) -> Iterator[GaugeMetricFamily]:
        status = everything(self._context)
        yield GaugeMetricFamily("salv_workers", "Living processes, the service included.", len(status["workers"]))
        waiting = GaugeMetricFamily("salv_jobs_waiting", "Jobs that no process has begun.", labels=["queue"])
        for queue, count in self._jobs.waiting().items():
            waiting.add_metric([queue], count)
        yield waiting
        for name, (meaning, value_of) in _OF_A_PROJECT.items():
            gauge = GaugeMetricFamily(f"salv_{name}", meaning, labels=["host", "project"])
            for project in status["projects"]:
                if project["active"] and (value := value_of(project)) is not None:
                    gauge.add_metric([project["host"], str(project["project"])], value)
            yield gauge


class Metrics:
    def __init__(self, context: Context, jobs: Jobs) -> None:
        registry = CollectorRegistry()
        registry.register(_Standing(context, jobs))
        ProcessCollector(registry=registry)
        self._seconds = Histogram(
            "salv_request_seconds", "Time to answer.", ["route", "status"], buckets=_BUCKETS_S, registry=registry
        )
        self.routes = APIRouter()
        self.routes.get("/metrics")(lambda: Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST))

    def timing(self, app: ASGIApp) -> ASGIApp:
        """Requests go by their route's pattern, so that callers can't make new series."""

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            started_at = time.monotonic()

            async def sending(message: Message) -> None:
                if message["type"] == "http.response.start":
                    route = getattr(scope.get("route"), "path", "other")
                    self._seconds.labels(route, message["status"]).observe(time.monotonic() - started_at)
                await send(message)

            await app(scope, receive, sending)

        return timed
