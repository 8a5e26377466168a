"""Mining a fixed camera: one frame for each thing that travels through its view and that the detector misses."""

import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from salv.core.boxes import Floats, corners, iou, sides
from salv.core.frames import Pixels, Sighting
from salv.core.images import resize
from salv.core.samples import Beat, Sample, with_neighbours
from salv.selectors.motion import (
    COARSE_SIDE,
    REFERENCES_S,
    WORKING_SIDE,
    Mask,
    View,
    masses_among,
    moving_pixels,
    regions_in,
    without,
)
from salv.selectors.movers import Mover, Movers, unexplained, widened
from salv.selectors.restlessness import Restlessness, stirs_lately
from salv.workflows.mining.dismissals import Dismissals
from salv.workflows.mining.eye import Eye
from salv.workflows.mining.finds import SAME_SCENE, Offer, Subject, scene_of

# Whatever is missed for two seconds is then seen four times. The detector looks at every other moment at most; those
# between only serve to follow what is not yet decided.
EVERY_S = 0.5
# A frame is judged once this much that follows it is known.
HINDSIGHT_S = 6
_LEAST_REFERENCE_S = 0.4
_DISMISSED_SHARE = 1 / 3
_BORDER = 0.005
_ALIKE, _LEAST_ALIKE = 1.2, 2
# How far a detected thing may get in half a second, as a share of its size.
_DRIFT = 0.6
_MASSES_REMEMBERED, _SAME_MASS_IOU, _REGROWN = 100, 0.4, 1.5


@dataclass(eq=False)
class _Look:
    """Only the `key` ones are always looked at, and only those are compared with."""

    sample: Sample
    is_key: bool

    @cached_property
    def pixels(self) -> Pixels:
        return self.sample.pixels(WORKING_SIDE)

    @cached_property
    def view(self) -> View:
        return View.of(self.pixels)

    @cached_property
    def coarse(self) -> View:
        return View.of(resize(self.pixels, COARSE_SIDE))


@dataclass(frozen=True)
class _Moment:
    sample: Sample
    sighting: Sighting | None = None
    movers: Sequence[Mover] = ()
    subjects: Sequence[Subject] = ()
    regions: Floats = field(default_factory=corners)
    masses: Sequence[bool] = ()


class FixedMiner:
    """One serves a camera's recordings in turn, and remembers where its view is restless."""

    def __init__(self, eye: Eye, dismissals: Dismissals) -> None:
        self._eye = eye
        self._dismissals = dismissals
        self._restless = Restlessness()
        self._scene: list[float] | None = None
        self._shown: WeakKeyDictionary[Mover, Floats] = WeakKeyDictionary()
        self._subjects: WeakKeyDictionary[Mover, deque[Subject]] = WeakKeyDictionary()
        self._masses_shown: deque[Floats] = deque(maxlen=_MASSES_REMEMBERED)
        self.busy: list[Sample] = []

    def mine(self, samples: Iterable[Sample]) -> Iterator[Offer]:
        beat, key_beat = Beat(EVERY_S), Beat(2 * EVERY_S)
        moments = self._follow(_Look(sample, key_beat(sample.seconds)) for sample in samples if beat(sample.seconds))
        for moment, around in with_neighbours(moments, lambda own: own.sample.seconds, HINDSIGHT_S):
            self._restless.learn(_stirring_in(moment))
            if offer := self._judge(moment, around):
                yield offer

    def _follow(self, looks: Iterable[_Look]) -> Iterator[_Moment]:
        movers, detected = Movers(), corners()
        for look, around in with_neighbours(looks, lambda own: own.sample.seconds, max(REFERENCES_S)):
            if look is around[0]:
                self._recognise(scene_of(look.pixels))
            shape = _shape(look.sample)
            undecided = (mover.boxes[-1] / shape for mover in movers.live if not mover.has_travelled)
            if look.is_key:
                yield (moment := self._examine(look, _references(look, around), movers))
                detected = moment.sighting.boxes.xyxyn if moment.sighting else corners()
            elif not all(map(self._restless.covers, undecided)):
                # Between the detector's looks, what it found is taken to be near where it was.
                mask = moving_pixels(look.view, [own.view for own in _references(look, around)])
                regions = regions_in(without(mask, np.vstack([self._eye.zones, widened(detected, _DRIFT)])))
                yield self._moment(look, mask, regions, np.zeros(len(regions)), movers)

    def _examine(self, look: _Look, references: Sequence[_Look], movers: Movers) -> _Moment:
        """The detector is spared while things only stir where they always do."""
        sample, zones = look.sample, self._eye.zones
        mask = without(moving_pixels(look.view, [own.view for own in references]), zones)
        regions = regions_in(mask)
        if not len(regions):
            movers.follow(sample.seconds, regions, np.zeros(0))
            return _Moment(sample)
        coarse = without(moving_pixels(look.coarse, [own.coarse for own in references], len(REFERENCES_S)), zones)
        hints: Floats = np.zeros(len(regions))
        seen, masses = None, masses_among(regions, coarse)
        has_traveller = any(mover.has_gone_far and mover not in self._shown for mover in movers.live)
        if masses.any() or has_traveller or not all(map(self._restless.covers, regions)):
            seen = self._eye.see(sample).from_score(self._eye.threshold)
            self.busy.append(sample)
            regions, hints = unexplained(mask, seen.boxes, seen.spare)
            masses = masses_among(regions, without(coarse, seen.boxes.xyxyn))
        return replace(self._moment(look, mask, regions, hints, movers), sighting=seen, masses=masses.tolist())

    def _moment(self, look: _Look, mask: Mask, regions: Floats, hints: Floats, movers: Movers) -> _Moment:
        own = movers.follow(look.sample.seconds, regions * _shape(look.sample), hints)
        subjects = [Subject.of(look.pixels, mask, region) for region in regions]
        for mover, subject in zip(own, subjects, strict=True):
            self._subjects.setdefault(mover, deque(maxlen=mover.boxes.maxlen)).append(subject)
        return _Moment(look.sample, None, own, subjects, regions, [False] * len(own))

    def _recognise(self, scene: list[float]) -> None:
        """A folder may hold the recordings of several cameras."""
        if self._scene and math.dist(self._scene, scene) > SAME_SCENE:
            self._restless = Restlessness()
            self._masses_shown.clear()
        self._scene = scene

    def _judge(self, moment: _Moment, around: Sequence[_Moment]) -> Offer | None:
        """Keep a moment if it shows some thing that no frame has shown, and no later one does that better."""
        due = self._due(moment, around)
        if not due:
            return None
        later = [(own, self._due(own, around)) for own in around if own.sample.seconds > moment.sample.seconds]
        worth = sum(due.values())
        if all(any(mover in theirs and sum(theirs.values()) > worth for _, theirs in later) for mover in due):
            return None
        self._shown.update(own for own in zip(moment.movers, moment.regions, strict=True) if own[0] in due)
        self._masses_shown.extend(moment.regions[np.array(moment.masses, bool)])
        subjects = [subject for mover, subject in zip(moment.movers, moment.subjects, strict=True) if mover in due]
        things = "Something moves" if len(due) == 1 else f"{len(due)} things move"
        assert moment.sighting
        return Offer(moment.sample, moment.sighting, f"{things} that the detector missed.", len(due) ** 0.5, subjects)

    def _due(self, moment: _Moment, around: Sequence[_Moment]) -> dict[Mover, float]:
        """Return the real things in a moment that are yet to be shown, and how well it shows each."""
        due: dict[Mover, float] = {}
        if moment.sighting is None:
            return due
        for mover, subject, region, mass in zip(
            moment.movers, moment.subjects, moment.regions, moment.masses, strict=True
        ):
            if not ((mass and self._is_new_mass(mover, region)) or self._is_new_traveller(mover, subject, around)):
                continue
            if self._dismissals.cover(self._subjects[mover]).mean() >= _DISMISSED_SHARE:
                continue
            is_cut = region.min() < _BORDER or region.max() > 1 - _BORDER
            is_at_an_end = moment.sample.seconds in (mover.seconds[0], mover.seconds[-1])
            due[mover] = 1 - 0.3 * is_cut - 0.2 * is_at_an_end
        return due

    def _is_new_mass(self, mover: Mover, region: Floats) -> bool:
        """A crowd is one region that goes nowhere. So is a screen, but that keeps its outline."""
        if mover in self._shown and abs(np.log(sides(region) / sides(self._shown[mover]))).max() < np.log(_REGROWN):
            return False
        return len(mover.boxes) > 1 and not (iou(region[None], corners(self._masses_shown)) > _SAME_MASS_IOU).any()

    def _is_new_traveller(self, mover: Mover, subject: Subject, around: Sequence[_Moment]) -> bool:
        if not (mover.has_travelled or mover.is_recognised) or mover in self._shown:
            return False
        # Specks that line up by chance don't look alike, nor does a speck look like the thing whose path it ends.
        apart = [math.dist(subject.look, other.look) for other in self._subjects[mover] if other is not subject]
        if sum(own < _ALIKE for own in apart) < (1 if mover.is_recognised else _LEAST_ALIKE):
            return False
        region = np.array(subject.xyxyn)
        if mover.has_gone_far or self._restless.covers(region):
            return mover.has_gone_far
        return mover.is_recognised or not stirs_lately(region, map(_stirring_in, around))


def _references(look: _Look, around: Sequence[_Look]) -> list[_Look]:
    """Near the ends of the footage, take what there is."""
    apart = {own: own.sample.seconds - look.sample.seconds for own in around if own.is_key}
    chosen: list[_Look] = []
    for offset in REFERENCES_S:
        others = [own for own in apart if abs(apart[own]) >= _LEAST_REFERENCE_S and own not in chosen]
        chosen += sorted(others, key=lambda own: abs(apart[own] - offset))[:1]
    return chosen


def _stirring_in(moment: _Moment) -> Floats:
    stirs = [not (mover.has_travelled or mass) for mover, mass in zip(moment.movers, moment.masses, strict=True)]
    return moment.regions[np.array(stirs, bool)]


def _shape(sample: Sample) -> Floats:
    return np.tile(sample.size, 2) / max(sample.size)
