"""What annotation files say, before it is held against the images."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from salv.core.errors import SalvError

MAX_FILE_BYTES = 2**30
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


class Mark(NamedTuple):
    """A box, or with `crowd` a region of objects that have no boxes. One with a `score` is a model's proposal."""

    xyxy: tuple[float, float, float, float]
    label: str
    crowd: bool = False
    track: int = 0
    score: float | None = None
    origin: str = ""


@dataclass(slots=True)
class Entry:
    """One image as its file describes it. The marks are in pixels of `size`, or `in_shares` of the picture.

    A frame of a `video` has its number, from 0. `alias` is another name that the image may have.
    """

    file_name: str
    size: tuple[float, float] | None = None
    marks: list[Mark] = field(default_factory=list)
    in_shares: bool = False
    checked: bool = True
    listed_in: str = ""
    alias: str = ""
    video: str = ""
    frame: int | None = None


class Notes:
    """Counts what was skipped or mended, and keeps the first place of each kind."""

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}

    def add(self, kind: str, place: str, count: int = 1) -> None:
        if count:
            self.counts[kind] += count
            self._first.setdefault(kind, place)

    def take(self, other: "Notes") -> None:
        for kind, count in other.counts.items():
            self.add(kind, other._first[kind], count)

    def lines(self) -> Iterator[str]:
        for kind, count in self.counts.items():
            yield f"{kind}: {count} ({'first ' * (count > 1)}{self._first[kind]})"


@dataclass
class Listing:
    """`labels` are those that the files declare. Some formats declare none."""

    format: str
    labels: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    notes: Notes = field(default_factory=Notes)
    files: list[str] = field(default_factory=list)

    def declare(self, labels: Iterable[str]) -> None:
        self.labels = list(dict.fromkeys([*self.labels, *labels]))


def enclosing(xs: Sequence[float], ys: Sequence[float]) -> tuple[float, float, float, float]:
    """Some editors give a box that was drawn from right to left a negative width."""
    return min(xs), min(ys), max(xs), max(ys)


def read_bytes(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise SalvError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MiB, which is SALV's limit.")
    return path.read_bytes()


def read_lines(path: Path) -> list[str]:
    """Return those that are not blank."""
    try:
        text = read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SalvError(f"{path} is not UTF-8 text. Save it as UTF-8.") from error
    return [line.strip() for line in re.split(r"[\r\n]+", text) if line.strip()]


def numbers_in(line: str) -> list[float] | None:
    """Where spaces, tabs or semicolons part the fields, a comma within one is a decimal comma. None may be empty."""
    words = [word.strip('",') for word in re.split(r" *[\t;] *| +", line.rstrip(";,\t"))]
    words = [word.replace(",", ".") for word in words] if len(words) > 4 else line.rstrip(",").split(",")
    try:
        return [float(word.strip('" ')) for word in words]
    except ValueError:
        return None


def is_title(line: str) -> bool:
    """A line with as many numbers as a box has is a box, however broken."""
    return not line[0].isdigit() and len(re.findall(r"\d+(?:\.\d+)?", line)) < 4


def track_of(value: object) -> int:
    """Return 0 for anything but a track's number."""
    text = str(value).strip()
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def split_of(*paths: str) -> str:
    """Return the split that a folder or file is named for, or ""."""
    found = (match[1] for path in paths for match in reversed([*_SPLIT.finditer(path.casefold())]))
    return next(found, "")
