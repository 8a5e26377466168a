"""A project's suspected slips. SALV lists them, and never changes them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from salv.core.errors import SalvError
from salv.core.frames import Check, Frame
from salv.core.slips import Slip
from salv.core.stored import Stored

SLIPS_FILE = "slips.json"


class _File(Stored):
    """`cleared` holds, by frame, the fingerprint of a check in which no box was found missing.

    `mended` slips are kept, by id, since an edit may be undone, and a slow job may know older checks than the last.
    """

    slips: list[Slip] = []
    dismissed: list[Slip] = []
    mended: list[str] = []
    cleared: dict[str, str] = {}
    questioned: dict[str, str] = {}


class Slips:
    def __init__(self, folder: Path) -> None:
        self._path = folder / SLIPS_FILE

    def listed(self) -> list[Slip]:
        """Return the slips that stand, likeliest first."""
        file = self._read()
        return [slip for slip in sorted(file.slips, key=lambda slip: -slip.chance) if slip.id not in file.mended]

    def documents(self) -> list[dict[str, Any]]:
        return [{"id": slip.id, "kind": slip.kind, **slip.model_dump(exclude={"frame"})} for slip in self.listed()]

    def unquestioned(self, verdicts: Mapping[Frame, str]) -> dict[Frame, str]:
        known = self._read().questioned
        return {frame: verdict for frame, verdict in verdicts.items() if known.get(frame.key) != verdict}

    def record_doubts(self, found: Sequence[Slip], verdicts: Mapping[Frame, str]) -> None:
        """Add to the disputed labels, until the next training judges them all again."""
        with self._changing() as file:
            file.slips += [slip for slip in _unless_dismissed(found, file) if not any(map(slip.is_like, file.slips))]
            file.questioned |= {frame.key: verdict for frame, verdict in verdicts.items()}

    def unexamined(self, checks: Mapping[Frame, Check]) -> list[Frame]:
        """Return the frames that may lack a box. Those known to come last: a newer model may think otherwise."""
        file = self._read()
        suspect = {slip.frame for slip in file.slips if slip.label is None}
        frames = [frame for frame, check in checks.items() if file.cleared.get(frame.key) != check.fingerprint]
        return sorted(frames, key=suspect.__contains__)

    def record_disputes(self, found: Sequence[Slip]) -> None:
        with self._changing() as file:
            file.slips = [slip for slip in file.slips if slip.label is None] + _unless_dismissed(found, file)
            file.questioned = {}

    def record_misses(self, found: Sequence[Slip], examined: Mapping[Frame, Check]) -> None:
        with self._changing() as file:
            new = _unless_dismissed(found, file)
            file.slips = [slip for slip in file.slips if slip.label is not None or slip.frame not in examined] + new
            suspect = {slip.frame for slip in new}
            file.cleared |= {frame.key: check.fingerprint for frame, check in examined.items() if frame not in suspect}

    def follow(self, checks: Mapping[Frame, Check]) -> None:
        """Hide the slips that people have mended."""
        with self._changing() as file:
            file.mended = [slip.id for slip in file.slips if not slip.stands_in(checks.get(slip.frame))]

    def dismiss(self, ids: Sequence[str]) -> None:
        """Take a person's word that these are right as they are, so that they are never listed again."""
        with self._changing() as file:
            if unknown := sorted(set(ids) - {slip.id for slip in [*file.slips, *file.dismissed]}):
                raise SalvError(f"No slip is listed as {unknown[0]}, so nothing was dismissed.")
            file.dismissed += [slip for slip in file.slips if slip.id in ids]
            file.slips = [slip for slip in file.slips if slip.id not in ids]

    def _read(self) -> _File:
        return _File.find(self._path) or _File()

    @contextmanager
    def _changing(self) -> Iterator[_File]:
        with FileLock(self._path.with_name(".slips.lock")):
            file = self._read()
            before = file.model_dump_json()
            yield file
            if file.model_dump_json() != before:
                file.save(self._path)


def _unless_dismissed(found: Sequence[Slip], file: _File) -> list[Slip]:
    return [slip for slip in found if not any(map(slip.is_like, file.dismissed))]
