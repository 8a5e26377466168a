"""What was proposed on each queued frame before anyone saw it: the only fair test of the proposals."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from salv.core.boxes import Boxes, iou
from salv.core.files import write_atomically
from salv.core.frames import Check, Errors, Frame, Sighting
from salv.core.review import Review, review
from salv.core.survey import Survey

# Older ones say little about the present model.
_MOST_KEPT = 2000
_DECIMALS = 5
# Allows for an editor that rounds to whole pixels.
_UNTOUCHED_IOU = 0.95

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

    @classmethod
    def of(cls, sighting: Sighting, trained: bool, checks: int, reason: Reason) -> "Forecast":
        boxes = Boxes.join([sighting.boxes, sighting.spare])
        return cls(
            candidates=Boxes.of(boxes.xyxyn.round(_DECIMALS), boxes.labels, boxes.scores.round(_DECIMALS)).as_lists(),
            shown=len(sighting.boxes),
            doubt=sighting.doubt,
            tracked=sighting.tracked,
            trained=trained,
            checks=checks,
            reason=reason,
        )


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


class _File(BaseModel):
    format: Literal[1] = 1
    frames: dict[str, Forecast] = {}


class Forecasts:
    """Checks are not kept here, so an edited or withdrawn one counts as it is now."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def outcomes(self, checks: Mapping[Frame, Check]) -> list[Outcome]:
        known = self._read()
        return [
            Outcome(forecast, check, min(1, (forecast.checks + 1) / (len(checks) + 1)))
            for frame, check in checks.items()
            if (forecast := known.get(frame.key))
        ]

    def marked(self, survey: Survey) -> Survey:
        """Return the survey with each check saying what the person did to the proposals."""
        known, checks = self._read() if survey.checks else {}, dict(survey.checks)
        for frame, check in survey.checks.items():
            if forecast := known.get(frame.key):
                shown = Boxes.of(**forecast.candidates)[: forecast.shown]
                kept = iou(check.boxes.xyxyn, shown.xyxyn) >= _UNTOUCHED_IOU
                checks[frame] = replace(check, untouched=kept.sum(1) > 0, removed=shown[kept.sum(0) == 0])
        return replace(survey, checks=checks)

    def record(self, forecasts: Mapping[Frame, Forecast], checked: Set[Frame]) -> None:
        """Past the limit, those of frames that nobody checked go first, and then the oldest."""
        new, answered = {frame.key: forecast for frame, forecast in forecasts.items()}, {f.key for f in checked}
        ranked = sorted(
            (self._read() | new).items(), key=lambda item: (item[0] in answered or item[0] in new, item[1].checks)
        )
        write_atomically(self._path, _File(frames=dict(ranked[-_MOST_KEPT:])).model_dump_json().encode())

    def _read(self) -> dict[str, Forecast]:
        return _File.model_validate_json(self._path.read_bytes()).frames if self._path.exists() else {}
