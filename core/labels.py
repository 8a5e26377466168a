"""A project's labels, and how they match a detector's classes."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

MAX_LABELS = 2000


@dataclass(frozen=True)
class Label:
    """`name` is what the host stores on a box; `synonyms` are what a detector may call the same thing."""

    name: str
    synonyms: tuple[str, ...] = ()

    def among(self, classes: Sequence[str]) -> list[int]:
        """Return the positions of the classes that mean this label, in any letter case."""
        spellings = {fold(name) for name in (self.name, *self.synonyms)}
        return [position for position, name in enumerate(classes) if fold(name) in spellings]


def fold(name: str) -> str:
    """Return a form in which two spellings of one name are equal."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())
