"""Mining as a job of the service, which goes on through restarts. A project has one order at a time."""

import signal
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import TypeAdapter
from sqlalchemy.exc import SQLAlchemyError

from salv.backend.context import Context
from salv.backend.home import service_is_running
from salv.backend.mine.command import Wishes, check_wishes, mine
from salv.backend.mine.feeds import open_feeds
from salv.backend.mine.order import Order
from salv.backend.project_host import ProjectHost
from salv.backend.settings import Settings
from salv.backend.store.database import Store
from salv.backend.targets import Target
from salv.core.errors import SalvError
from salv.core.progress import Progress
from salv.runtime.worker import run_job

_STOP_POLL_S = 1
_LEAST_MINUTES = 0.01
_WISHES = TypeAdapter(Wishes)


def place_order(context: Context, target: Target, sources: Sequence[str], wishes: Wishes) -> list[str]:
    feeds = open_feeds(sources)
    check_wishes(wishes, feeds)
    project = target.stored(context.settings, context.store)
    if not project.active:
        raise SalvError(f"The service does not work on the {target}. Run `salv connect` first.")
    if (last := Order.of(project)) and last.is_open:
        raise SalvError(f"The {target} is being mined already. Wait, or run `salv mine --stop {target.option}`.")
    sources = [str(Path(source).absolute()) if feeds.recordings else source for source in sources]
    wishes = replace(wishes, out=wishes.out.absolute(), host=target.host)
    Order(sources=sources, wishes=_WISHES.dump_python(wishes, mode="json"), placed_at=time.time()).keep(
        context.store, project.id
    )
    advice = "" if service_is_running(context.settings.home) else " It is not running: start `salv serve`."
    return [f"The service will do the mining. `salv status` shows how it goes.{advice}"]


def stop_order(context: Context, target: Target) -> list[str]:
    project = target.stored(context.settings, context.store)
    if not ((order := Order.of(project)) and order.is_open):
        return [f"The {target} is not being mined."]
    order.model_copy(update={"is_open": False, "was_stopped": True}).keep(context.store, project.id)
    return ["The mining stops in a moment. What it has found is kept."]


@dataclass(frozen=True)
class _Mining:
    """It runs in a process of its own, at low priority, so that annotators never wait for it."""

    settings: Settings
    project_id: int
    order: Order

    def run(self, progress: Progress) -> None:
        store, order = Store(self.settings), self.order
        wishes = _WISHES.validate_python(order.wishes)
        # A stream's minutes count from the order, through any restart.
        minutes = wishes.minutes and max(wishes.minutes - (time.time() - order.placed_at) / 60, _LEAST_MINUTES)
        wishes = replace(wishes, minutes=minutes)

        def say(report: Sequence[str]) -> None:
            self._amend(store, report=[f"As of {datetime.now(UTC):%Y-%m-%d %H:%M} UTC:", *report])

        threading.Thread(target=self._stop_when_told, args=[store], daemon=True).start()
        try:
            say(mine(self.settings, order.sources, wishes, say, progress))
        except (SalvError, KeyboardInterrupt):
            if self._stands(store):
                raise
        self._amend(store, is_open=False)

    def _stands(self, store: Store) -> bool:
        project = store.project(self.project_id)
        now = Order.of(project)
        return bool(project.active and now and now.is_open and now.placed_at == self.order.placed_at)

    def _amend(self, store: Store, **values: object) -> None:
        if (now := Order.of(store.project(self.project_id))) and now.placed_at == self.order.placed_at:
            now.model_copy(update=values).keep(store, self.project_id)

    def _stop_when_told(self, store: Store) -> None:
        while True:
            time.sleep(_STOP_POLL_S)
            with suppress(SQLAlchemyError):
                if not self._stands(store):
                    return signal.raise_signal(signal.SIGINT)


def run_order(host: ProjectHost) -> None:
    if order := Order.of(host.project):
        run_job(_Mining(host.context.settings, host.project.id, order), host.progress, "mining")
