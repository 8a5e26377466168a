"""The record of all that SALV wrote to one job. CVAT keeps no author, so nothing else tells its boxes from people's."""

import time
from typing import Literal

from pydantic import BaseModel

from salv.backend.cvat.objects import Key, Piece
from salv.backend.remote import Json

# An editor that was opened earlier than this is not expected to save any more.
_REMEMBERED_S = 7 * 86400

Corners = list[list[float]]


class Version(BaseModel):
    """One state of an object. The job's writes are numbered: it was `born` in one, and perhaps `retired` in another.

    It is `taken` once a person has edited or deleted it, and `mended` when no newer box of SALV's doubles it. A
    `joined` track holds people's key frames among SALV's, so it is theirs from the start.
    """

    piece: Piece
    born: int
    retired: int = 0
    retired_at: float = 0
    taken: bool = False
    mended: bool = False
    joined: bool = False


class Request(BaseModel):
    """A write that was sent, of which the outcome is not yet recorded. Once it has landed, SALV `owes` those pieces."""

    action: Literal["delete", "update", "create"]
    pieces: list[Piece]
    names: list[str]
    owes: list[Piece] | None = None
    sent_at: float = 0
    answered: bool = False


class Join(BaseModel):
    """A track that SALV made of the `members`, which are CVAT's documents by name. It has a `name` once it is there."""

    members: dict[str, Json]
    name: str | None = None
    sent_at: float = 0


class Ask(BaseModel):
    """An issue of SALV's. Its first comment ends with the `tag`, so that it is found even if its id never came back.

    A "check" asks for a frame: `saw` holds the boxes that were on it before the issue was, and `newest_label` the last
    label then. The "mark" says that SALV writes here. The others are `about` something, and are made once.
    """

    kind: Literal["check", "slip", "fault", "note", "mark"]
    tag: str
    frame: int
    message: str
    place: list[float]
    about: str = ""
    issue: int | None = None
    state: Literal["open", "resolved", "skipped", "closed"] = "open"
    was_resolved: bool = False
    sent_at: float = 0
    write: int = 0
    saw: Corners = []
    newest_label: int = 0


class Written(BaseModel):
    """The last time that a job got proposals on all of its frames."""

    model: str
    trained_on: int
    at: float


class Ledger(BaseModel):
    """`history` holds each object's versions by its name, oldest first; `gone` names those that a person deleted.

    `owed` pieces are cut from an object and not yet created. `seen` is the latest write that some editor has loaded.
    `blind` holds, by frame, the boxes that SALV removed after a person may have accepted them.
    `gaps` holds the job's `updated_date` just before each write that replaced something, and just after it.
    One that `is_restored` from a backup may lack SALV's later writes.
    """

    format: Literal[1] = 1
    writes: int = 0
    written: Written | None = None
    history: dict[str, list[Version]] = {}
    gone: set[str] = set()
    sending: Request | None = None
    owed: list[Piece] = []
    seen: int = 0
    blind: dict[int, Corners] = {}
    newest_labels: dict[int, int] = {}
    asks: list[Ask] = []
    others_issues: set[int] = set()
    gaps: list[tuple[str, str | None]] = []
    joins: list[Join] = []
    joined: bool = False
    is_restored: bool = False

    def own(self) -> dict[str, Version]:
        """Return the objects that are just as SALV wrote them."""
        return {
            name: versions[-1]
            for name, versions in self.history.items()
            if not versions[-1].retired and not any(version.taken for version in versions)
        }

    def is_taken(self, name: str) -> bool:
        return any(version.taken for version in self.history.get(name, ()))

    def written_keys(self) -> set[Key]:
        versions = (version for versions in self.history.values() for version in versions if not version.joined)
        return {key for version in versions for key in version.piece.keys}

    def checks(self, *states: str) -> dict[int, Ask]:
        return {ask.frame: ask for ask in self.asks if ask.kind == "check" and ask.state in states}

    def pinned(self) -> set[int]:
        """Return the frames on which a person is asked to look, or has looked."""
        return set(self.checks("open", "resolved"))

    def members(self) -> set[str]:
        """Name the objects that live on in a joined track."""
        return {name for join in self.joins if join.name for name in join.members}

    def retire(self, name: str) -> None:
        version = self.history[name][-1]
        version.retired, version.retired_at = self.writes, time.time()

    def add(self, name: str, piece: Piece) -> None:
        self.history.setdefault(name, []).append(Version(piece=piece, born=self.writes))

    def forget_old_versions(self) -> None:
        oldest = time.time() - _REMEMBERED_S
        kept = {
            name: [own for own in versions if own.taken or not own.retired or own.retired_at > oldest]
            for name, versions in self.history.items()
        }
        self.history = {name: versions for name, versions in kept.items() if versions}
