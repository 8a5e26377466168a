"""The selectors by name."""

from dataclasses import dataclass

import numpy as np

from salv.core.errors import SalvError
from salv.core.frames import Frame
from salv.core.labels import fold
from salv.core.survey import Survey
from salv.selectors.auto import MostFixing
from salv.selectors.dial import MaxDial, MinDial
from salv.selectors.interface import Look, Selector
from salv.selectors.loose import UncertainAndDiverse
from salv.selectors.per_gap import AnyOfEachGap, BestOfEachGap
from salv.selectors.rules import doubt, layout_change

DEFAULT_SELECTOR = "auto"
CLIP_SELECTORS: dict[str, Selector] = {
    "auto": MostFixing(),
    "max-dial": MaxDial(),
    "min-dial": MinDial(),
    "jsd": BestOfEachGap(layout_change),
    "mean-confidence": BestOfEachGap(doubt(np.mean)),
    "median-confidence": BestOfEachGap(doubt(np.median)),
    "lowest-confidence": BestOfEachGap(doubt(np.min)),
    "random": AnyOfEachGap(),
}


@dataclass(frozen=True)
class ProjectSelector:
    """Frames of clips by the named method, and loose images by theirs, taking turns."""

    name: str

    @property
    def audits(self) -> bool:
        """The thesis's selectors stay as published, unless audits are asked for."""
        return self.name == "auto"

    def select(self, survey: Survey, look: Look, count: int) -> list[Frame]:
        frames = CLIP_SELECTORS[self.name].select(survey, look, count)
        images = UncertainAndDiverse().select(survey, look, count)
        turns = sorted([*enumerate(frames), *enumerate(images)], key=lambda turn: turn[0])
        return [frame for _, frame in turns[:count]]


def selector_named(name: str) -> ProjectSelector:
    plain = fold(name).replace(" ", "-")
    if plain not in CLIP_SELECTORS:
        raise SalvError(f"There is no selector {name!r}. Choose one of: {', '.join(CLIP_SELECTORS)}.")
    return ProjectSelector(plain)
