"""Mining a fixed camera: one frame for each thing that travels through its view and that the detector misses."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from salv.core.boxes import Floats, corners, intersections
from salv.core.frames import Pixels, Sighting
from salv.core.samples import Beat, Sample, with_neighbours
from salv.selectors.motion import REFERENCES_S, WORKING_SIDE, View, moving_pixels, regions_in, window_of, without
from salv.selectors.movers import Mover, Movers, unexplained
from salv.workflows.mining.dismissals import Dismissals
from salv.workflows.mining.eye import Eye
from salv.workflows.mining.finds import Offer, Subject

# Whatever is missed for two seconds is then seen four times. The detector looks at every other of these moments,
# and at all while something is unexplained.
EVERY_S = 0.5
# A frame is judged once this much that follows it is known.
HINDSIGHT_S = 6
_LEAST_REFERENCE_S = 0.4
# A place is restless if things have stirred there, and gone nowhere, for this share of the time: lately, or ever.
_RESTLESS_LATELY, _RESTLESS_EVER = 0.3, 0.1
_MEMORY_MOMENTS = 1200
_GRID, _NEAR = (45, 80), 0.02
_DISMISSED_SHARE = 1 / 3
_BORDER = 0.005


@dataclass(frozen=True)
class _Look:
    sample: Sample
    pixels: Pixels
    view: View


@dataclass(frozen=True)
class _Moment:
    sample: Sample
    sighting: Sighting | None = None
    movers: Sequence[Mover] = ()
    subjects: Sequence[Subject] = ()
    regions: Floats = field(default_factory=corners)


class FixedMiner:
    """One serves a camera's recordings in turn, and remembers where its view is restless."""

    def __init__(self, eye: Eye, dismissals: Dismissals) -> None:
        self._eye = eye
        self._dismissals = dismissals
        self._stirring, self._moments = np.zeros(_GRID, np.float32), 0
        self._shown: WeakSet[Mover] = WeakSet()
        self._looks_dismissed: WeakKeyDictionary[Mover, deque[bool]] = WeakKeyDictionary()
        self.busy: deque[Sample] = deque(maxlen=1)

    def mine(self, samples: Iterable[Sample]) -> Iterator[Offer]:
        beat = Beat(EVERY_S)
        pictures = ((sample, sample.pixels(WORKING_SIDE)) for sample in samples if beat(sample.seconds))
        moments = self._follow(_Look(sample, pixels, View.of(pixels)) for sample, pixels in pictures)
        for moment, around in with_neighbours(moments, lambda own: own.sample.seconds, HINDSIGHT_S):
            self._learn(moment)
            if offer := self._judge(moment, around):
                yield offer

    def _follow(self, looks: Iterable[_Look]) -> Iterator[_Moment]:
        movers, has_rested = Movers(), True
        for look, around in with_neighbours(looks, lambda own: own.sample.seconds, max(REFERENCES_S)):
            sample = look.sample
            mask = without(moving_pixels(look.view, _references(look, around)), self._eye.zones)
            is_following = any(mover not in self._shown for mover in movers.live if not self._is_rooted(mover, sample))
            if not ((has_rested or is_following) and mask.any() and len(regions_in(mask))):
                has_rested = True
                movers.follow(sample.seconds, corners(), np.zeros(0))
                yield _Moment(sample)
                continue
            has_rested, seen = False, self._eye.see(sample).from_score(self._eye.threshold)
            self.busy.append(sample)
            regions, hints = unexplained(mask, seen.boxes, seen.spare)
            own = movers.follow(sample.seconds, regions * _shape(sample), hints)
            subjects = [Subject.of(look.pixels, mask, region) for region in regions]
            for mover, verdict in zip(own, self._dismissals.cover(subjects), strict=True):
                self._looks_dismissed.setdefault(mover, deque(maxlen=mover.boxes.maxlen)).append(verdict)
            yield _Moment(sample, seen, own, subjects, regions)

    def _is_rooted(self, mover: Mover, sample: Sample) -> bool:
        return self._is_ever_restless(mover.boxes[-1] / _shape(sample))

    def _is_ever_restless(self, region: Floats) -> bool:
        return bool(window_of(self._stirring, _near(region)).mean() > _RESTLESS_EVER)

    def _learn(self, moment: _Moment) -> None:
        self._moments += 1
        stirring = np.zeros(_GRID, np.float32)
        for region in _stirring_in(moment):
            window_of(stirring, _near(region))[:] = 1
        # A few seconds are no evidence yet.
        self._stirring += (stirring - self._stirring) / np.clip(self._moments, _MEMORY_MOMENTS / 10, _MEMORY_MOMENTS)

    def _judge(self, moment: _Moment, around: Sequence[_Moment]) -> Offer | None:
        """Keep a moment if it shows some thing that no frame has shown, and no later one does that better."""
        due = self._due(moment, around)
        if not due:
            return None
        later = [(own, self._due(own, around)) for own in around if own.sample.seconds > moment.sample.seconds]
        worth = sum(due.values())
        if all(any(mover in theirs and sum(theirs.values()) > worth for _, theirs in later) for mover in due):
            return None
        self._shown |= due.keys()
        subjects = [subject for mover, subject in zip(moment.movers, moment.subjects, strict=True) if mover in due]
        things = "Something moves" if len(due) == 1 else f"{len(due)} things move"
        assert moment.sighting
        return Offer(moment.sample, moment.sighting, f"{things} that the detector missed.", len(due) ** 0.5, subjects)

    def _due(self, moment: _Moment, around: Sequence[_Moment]) -> dict[Mover, float]:
        """Return the real things in a moment that are yet to be shown, and how well it shows each."""
        due = {}
        for mover, region in zip(moment.movers, moment.regions, strict=True):
            if not mover.has_travelled or mover in self._shown:
                continue
            if np.mean(self._looks_dismissed[mover]) >= _DISMISSED_SHARE:
                continue
            if not mover.has_gone_far:
                stirred = [intersections(_near(region)[None], _stirring_in(own)).any() for own in around]
                if np.mean(stirred) > _RESTLESS_LATELY or self._is_ever_restless(region):
                    continue
            is_cut = region.min() < _BORDER or region.max() > 1 - _BORDER
            is_at_an_end = moment.sample.seconds in (mover.seconds[0], mover.seconds[-1])
            due[mover] = 1 - 0.3 * is_cut - 0.2 * is_at_an_end
        return due


def _references(look: _Look, around: Sequence[_Look]) -> list[View]:
    """Near the ends of the footage, take what there is."""
    chosen: list[_Look] = []
    for offset in REFERENCES_S:
        others = [own for own in around if abs(own.sample.seconds - look.sample.seconds) >= _LEAST_REFERENCE_S]
        others = [own for own in others if not any(own is taken for taken in chosen)]
        chosen += sorted(others, key=lambda own: abs(own.sample.seconds - look.sample.seconds - offset))[:1]
    return [own.view for own in chosen]


def _stirring_in(moment: _Moment) -> Floats:
    return moment.regions[np.array([not mover.has_travelled for mover in moment.movers], bool)]


def _near(region: Floats) -> Floats:
    return region + _NEAR * np.array([-1, -1, 1, 1])


def _shape(sample: Sample) -> Floats:
    return np.tile(sample.size, 2) / max(sample.size)
