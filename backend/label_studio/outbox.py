"""Knowing when a write to Label Studio was cut short, since repeating one that landed would double it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from salv.backend.remote import ApiError
from salv.core.stored import Stored

# Label Studio goes on with a request whose sender has died. A bulk write takes it some seconds.
IN_FLIGHT_S = 15.0


class _Unanswered(Stored):
    sent_at: float = 0
    tasks: set[int] = set()


@dataclass(frozen=True)
class Doubts:
    """Whether the last write `was_cut_short`, and the `tasks` that may have predictions of which there is no record."""

    was_cut_short: bool
    tasks: set[int]


@contextmanager
def sending(folder: Path, tasks: Iterable[int] | None = None) -> Iterator[Doubts]:
    """Enclose one write of predictions for these `tasks`, or with None of new tasks, and the recording of it.

    A project has one write of each kind at a time, so that ranking never waits for a long upload.
    """
    name, written = "outbox-tasks.json" if tasks is None else "outbox.json", set(tasks or ())
    path = folder / name
    with FileLock(folder / f".{name}.lock"):
        last = _Unanswered.find(path) or _Unanswered()
        time.sleep(max(0, min(IN_FLIGHT_S, last.sent_at + IN_FLIGHT_S - time.time())))
        _Unanswered(sent_at=time.time(), tasks=last.tasks | written).save(path)
        try:
            yield Doubts(bool(last.sent_at), last.tasks & written)
        except ApiError:
            # It was answered, so there is nothing to wait for, though a part may have landed.
            _Unanswered(sent_at=1, tasks=last.tasks | written).save(path)
            raise
        _Unanswered(tasks=last.tasks - written).save(path)
