"""What each host tells the status page about people's work, in one form."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from salv.backend.context import Context
from salv.backend.store.tables import Project
from salv.core.fixes import Fixes
from salv.core.frames import Frame


class Effort(NamedTuple):
    """One check. `model` is None if nothing was proposed, and `seconds` if the host does not time people."""

    author: str | None
    model: int | None
    seconds: float | None
    fixes: Fixes


class Mark(NamedTuple):
    frame: Frame
    kind: Literal["checked", "queued", "doubtful"]
    link: str


class Footage(NamedTuple):
    """`clips` gives each clip's name and length, by its media."""

    clips: dict[str, tuple[str, int]]
    marks: list[Mark]


@dataclass(frozen=True)
class Overview:
    efforts: Callable[[Context, Project], list[Effort]]
    footage: Callable[[Context, Project], Footage]
