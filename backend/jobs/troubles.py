"""Keeping background work going through failures, without filling the log with one that lasts."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy.exc import OperationalError

from salv.backend.settings import Settings
from salv.backend.store.database import problem_of
from salv.core.errors import SalvError

log = logging.getLogger(__name__)


class Troubles:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._last: dict[str, str] = {}

    @contextmanager
    def noting(self, what: str, **fields: object) -> Iterator[None]:
        """Log a failure when it is new, and go on. Only one that points to a fault in SALV gets a traceback."""
        try:
            yield
        except Exception as error:
            problem = problem_of(error, self._settings)
            if self._last.get(what) != problem:
                is_foreseen = isinstance(error, SalvError | OSError | OperationalError)
                log.warning("%s failed: %s", what, problem, exc_info=not is_foreseen, extra=fields)
            self._last[what] = problem
        else:
            self._last.pop(what, None)
