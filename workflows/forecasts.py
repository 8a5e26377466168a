"""What was proposed on each queued frame before anyone saw it: the only fair test of the proposals."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from salv.core.boxes import Boxes, iou
from salv.core.frames import Check, Errors, Frame, Sighting
from salv.core.review import UNTOUCHED_IOU, Review, review
from salv.core.stored import Stored
from salv.core.survey import Survey

# Older ones say little about the present model.
_MOST_KEPT = 2000
_DECIMALS = 5

Reason = Literal["selector", "audit", "closing audit"]


class Forecast(BaseModel, frozen=True):
    """`candidates` are `Boxes.as_lists`, of which the first `shown` were proposed. `checks` counts those known then."""

    candidates: dict[str, Any]
    shown: int
    doubt: Errors
    tracked: bool
    trained: bool
    checks: int
    reason: Reason
    model: int | None = None

    @classmethod
    def of(cls, sighting: Sighting, trained: bool, checks: int, reason: Reason, model: int = 0) -> "Forecast":
        boxes = Boxes.join([sighting.boxes, sighting.spare])
        return cls(
            candidates=Boxes.of(boxes.xyxyn.round(_DECIMALS), boxes.labels, boxes.scores.round(_DECIMALS)).as_lists(),
            shown=len(sighting.boxes),
            doubt=sighting.doubt,
            tracked=sighting.tracked,
            trained=trained,
            checks=checks,
            reason=reason,
            model=model,
        )

    @property
    def proposed(self) -> Boxes:
        return Boxes.of(**self.candidates)[: self.shown]


@dataclass(frozen=True)
class Outcome:
    """A forecast, and the person's word. `weight` falls from 1 with what SALV has learnt since."""

    forecast: Forecast
    check: Check
    weight: float

    @cached_property
    def candidates(self) -> Boxes:
        return Boxes.of(**self.forecast.candidates)

    @cached_property
    def review(self) -> Review:
        return review(self.candidates[: self.forecast.shown], self.check)


class _File(Stored):
    frames: dict[str, Forecast] = {}


class Forecasts:
    """Checks are not kept here, so an edited or withdrawn one counts as it is now."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "forecasts.json"

    def outcomes(self, checks: Mapping[Frame, Check]) -> list[Outcome]:
        known = self.read()
        return [
            Outcome(forecast, check, min(1, (forecast.checks + 1) / (len(checks) + 1)))
            for frame, check in checks.items()
            if (forecast := known.get(frame.key))
        ]

    def marked(self, survey: Survey) -> Survey:
        """Return the survey with each check saying what the person did to the proposals."""
        known, checks = self.read() if survey.checks else {}, dict(survey.checks)
        for frame, check in survey.checks.items():
            if forecast := known.get(frame.key):
                shown = forecast.proposed
                kept = iou(check.boxes.xyxyn, shown.xyxyn) >= UNTOUCHED_IOU
                checks[frame] = replace(check, untouched=kept.sum(1) > 0, removed=shown[kept.sum(0) == 0])
        return replace(survey, checks=checks)

    def record(self, forecasts: Mapping[Frame, Forecast], checked: Set[Frame]) -> None:
        """Past the limit, those of frames that nobody checked go first, and then the oldest."""
        new, answered = {frame.key: forecast for frame, forecast in forecasts.items()}, {f.key for f in checked}
        ranked = sorted(
            (self.read() | new).items(), key=lambda item: (item[0] in answered or item[0] in new, item[1].checks)
        )
        _File(frames=dict(ranked[-_MOST_KEPT:])).save(self._path)

    def read(self) -> dict[str, Forecast]:
        return _File.load(self._path).frames if self._path.exists() else {}
