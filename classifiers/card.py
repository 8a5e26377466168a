"""What a round of the classifier found, as it is kept in the model's folder."""

from pathlib import Path

from pydantic import BaseModel

from salv.core.slips import Slip
from salv.core.stored import Stored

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


class Card(Stored):
    """`backbone` names the compiled network that the classifier was trained on."""

    backbone: str
    summary: Summary
    disputes: list[Slip]

    @classmethod
    def read(cls, folder: Path) -> "Card | None":
        return cls.find(folder / _FILE)

    def write(self, folder: Path) -> None:
        self.save(folder / _FILE)
