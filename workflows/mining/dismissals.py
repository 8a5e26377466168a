"""What people made of the things that were shown to them, so that a bird that nobody boxed is not shown again."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from salv.core.boxes import Floats, areas, intersections, mostly_inside
from salv.core.frames import Check
from salv.workflows.mining.finds import Find, Subject

# A region is loose, and may hold a shadow.
_BOXED_SHARE = 0.25
_CLEARLY = 0.5


@dataclass(frozen=True)
class Dismissals:
    """Each has a row for each look."""

    dismissed: Floats
    wanted: Floats

    @classmethod
    def of(cls, finds: Iterable[Find], checks: Mapping[str, Check]) -> "Dismissals":
        """`checks` go by the find's name. One counts for more than an earlier dismissal."""
        dismissed: list[list[float]] = []
        wanted: list[list[float]] = []
        for find in finds:
            if check := checks.get(find.name):
                shared = intersections(find.regions, check.boxes.xyxyn)
                smaller = np.minimum(areas(find.regions)[:, None], areas(check.boxes.xyxyn))
                is_boxed = np.asarray((shared > _BOXED_SHARE * smaller).any(1))
                is_unknown = mostly_inside(find.regions, check.unknown)
                for subject, boxed, unknown in zip(find.subjects, is_boxed, is_unknown, strict=True):
                    (wanted if boxed else dismissed).extend([] if unknown and not boxed else [subject.look])
            elif find.dismissed:
                dismissed += [subject.look for subject in find.subjects]
        return cls(np.array(dismissed), np.array(wanted))

    def cover(self, subjects: Sequence[Subject]) -> NDArray[np.bool_]:
        """Tell for each whether it looks like something dismissed, and clearly more so than like anything boxed."""
        looks = np.array([subject.look for subject in subjects])
        return np.asarray(_nearest(looks, self.dismissed) < np.minimum(1, _nearest(looks, self.wanted) - _CLEARLY))


def _nearest(looks: Floats, others: Floats) -> Floats:
    if not (len(others) and len(looks)):
        return np.full(len(looks), np.inf)
    return np.asarray(np.linalg.norm(looks[:, None] - others, axis=2).min(1))
