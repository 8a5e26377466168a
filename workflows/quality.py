"""How good the labels are that nobody has checked, as SALV last estimated it."""

from pathlib import Path
from typing import Literal

from salv.core.stored import Stored

FILE_NAME = "quality.json"


class Quality(Stored):
    """The scores are of the unchecked frames, and `low` and `high` bound their F1 nine times in ten.

    `overall_f1` counts the checked frames too, and is what `target_f1` is held against. While `confirming`, whole
    rounds are drawn at random. `seconds_left` is a person's time, at the costs in the settings.
    """

    f1: float
    low: float
    high: float
    audited: int
    precision: float
    recall: float
    overall_f1: float
    target_f1: float
    state: Literal["working", "confirming", "done"]
    frames_left: int | None
    seconds_left: float | None

    def write(self, folder: Path) -> None:
        self.save(folder / FILE_NAME, indent=2)

    @classmethod
    def read(cls, folder: Path) -> "Quality | None":
        return cls.find(folder / FILE_NAME)

    def describe(self) -> list[str]:
        if not self.audited and self.state != "done":
            return [
                "No estimate yet: no audit has been checked. From the second round, auto makes every fifth frame one."
            ]
        found = (
            f"Unchecked frames have an estimated F1 of {self.f1:.3f} ({self.low:.3f} to {self.high:.3f}), precision "
            f"{self.precision:.3f} and recall {self.recall:.3f}, from {self.audited} audited frames."
        )
        target = f"the target, F1 {self.target_f1:g} over all frames"
        if self.state == "done":
            return [found, f"Done: the labels meet {target}."]
        if self.state == "confirming":
            return [found, f"The labels seem to meet {target}. The next frames are drawn at random, to confirm it."]
        minutes = (self.seconds_left or 0) / 60
        return [found, f"Estimated to {target}: {self.frames_left} more frames, {minutes:.0f} min at the set costs."]
