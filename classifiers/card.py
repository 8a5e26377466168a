"""What a round of the classifier found, as it is kept in the model's folder."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from salv.core.slips import Slip

_FILE = "classifier.json"


class Summary(BaseModel, frozen=True):
    """Of the `crops` that it learnt from, it named `right` of the `tested` while they were held out.

    `waiting` counts the checked boxes that the round had no time to search for slips.
    """

    labels: list[str]
    crops: int
    tested: int
    right: int
    waiting: int

    def describe(self) -> str:
        words = f"{len(self.labels)} labels learnt from {self.crops} boxes"
        if self.tested:
            words += f"; right on {self.right} of {self.tested} when not shown their frames"
        return words + (f"; {self.waiting} more boxes wait to be searched for slips." if self.waiting else ".")


class Card(BaseModel, frozen=True):
    """`backbone` names the compiled network that the classifier was trained on."""

    format: Literal[1] = 1
    backbone: str
    summary: Summary
    disputes: list[Slip]

    @classmethod
    def read(cls, folder: Path) -> "Card | None":
        return cls.model_validate_json((folder / _FILE).read_bytes()) if (folder / _FILE).exists() else None

    def write(self, folder: Path) -> None:
        (folder / _FILE).write_text(self.model_dump_json(), encoding="utf-8")
