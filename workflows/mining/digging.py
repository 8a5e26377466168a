"""Mining one source into a collection, from where it was left."""

import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

import numpy as np

from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.files import digest
from salv.core.images import encode_jpeg
from salv.core.live import Address, Live
from salv.core.progress import Progress
from salv.core.recording import Recording
from salv.core.samples import Sample
from salv.core.streams import read_ahead
from salv.core.zones import MisfitError
from salv.selectors.motion import WORKING_SIDE
from salv.workflows.mining.collection import Budget, Collection, Place
from salv.workflows.mining.dismissals import Dismissals
from salv.workflows.mining.finds import Find, Offer, scene_of
from salv.workflows.mining.watch import LONGEST_DELAY_S, Method, Watch
from salv.workflows.proposer import Proposer

SAVE_EVERY_S = 5
# Decoding goes on while the detector works.
_AHEAD = 8
_HELD_BACK = "Drawn at random, and held back from training to test the model."
# A file that states more frames than it holds, by over this share, was cut short.
_LOST_SHARE = 0.05


@dataclass
class Tally:
    """`seconds` of footage are by the kind of camera."""

    seconds: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Plan:
    """Shapes become pre-labels only if they are among the `labels`."""

    method: Method
    budget: Budget
    proposer: Proposer
    dismissals: Dismissals
    labels: Sequence[str]


class Digging:
    """Use one for each thread. Setting `stop` ends its work early, with all that was found so far kept."""

    def __init__(self, collection: Collection, plan: Plan, stop: threading.Event, progress: Progress) -> None:
        self._collection = collection
        self._plan = plan
        self._stop = stop
        self._progress = progress
        self._watch: Watch | None = None
        self._saved_at = time.monotonic()
        self.tally = Tally()

    def recording(self, path: Path, place: Place) -> None:
        """Damage is noted, and what can be read is mined."""
        try:
            recording = Recording(path)
        except SalvError as error:
            self.tally.notes.append(f"Passed over: {error}")
            return
        last = -1

        def samples() -> Iterator[Sample]:
            nonlocal last
            numbers: list[tuple[float, int]] = []
            try:
                for sample in read_ahead(recording.samples(self._plan.method.every_s, place.next_number), _AHEAD):
                    if self._stop.is_set():
                        return
                    last = sample.number
                    # Frames that the miners still hold in their windows are read again after an interruption.
                    numbers.append((sample.seconds, sample.number))
                    while numbers[0][0] < sample.seconds - LONGEST_DELAY_S:
                        place.next_number = numbers.pop(0)[1]
                    self._progress("Frames", min(last, recording.likely_length), recording.likely_length)
                    yield sample
            except SalvError as error:
                self.tally.notes.append(f"Mined up to frame {last + 1} only: {error}")

        try:
            self._dig(samples(), place, None)
        except MisfitError as error:
            self.tally.notes.append(f"Passed over: {path}, since {error}")
            return
        place.is_done = not self._stop.is_set()
        if place.is_done:
            self._progress("Frames", recording.likely_length, recording.likely_length)
            self._note_damage(recording, last)

    def _note_damage(self, recording: Recording, last: int) -> None:
        lost = recording.stated_length - recording.likely_length
        if last < 0:
            self.tally.notes.append(f"Passed over: {recording.path} holds no frames that can be decoded.")
        elif recording.damaged_frames:
            self.tally.notes.append(f"{recording.path} is damaged. Frames passed over: {recording.damaged_frames}.")
        elif lost > _LOST_SHARE * recording.stated_length:
            self.tally.notes.append(f"{recording.path} is cut short: {lost} of its frames are missing.")

    def stream(self, address: Address, place: Place, must_open: bool) -> None:
        live, started = Live(address, place.next_number, self._stop), time.monotonic()

        def counted(samples: Iterable[Sample]) -> Iterator[Sample]:
            for sample in samples:
                place.next_number = live.number
                self._progress("Seconds watched", round(time.monotonic() - started), 0)
                yield sample

        first = live.number
        for samples in live.connections(self._plan.method.every_s, must_open):
            self._dig(counted(samples), place, datetime.now(UTC))
        place.next_number = live.number
        self.tally.notes.append(
            f"{address.name}: {live.number - first} frames came, and {live.dropped} were dropped to keep up. "
            f"Longest lag: {live.longest_lag_s:.1f} s. Reconnections: {live.reconnections}."
        )

    def _dig(self, samples: Iterable[Sample], place: Place, began: datetime | None) -> None:
        plan = self._plan
        for size, alike in groupby(samples, lambda sample: sample.size):
            if self._watch is None or self._watch.size != size:
                self._watch = Watch(plan.method, plan.proposer, plan.dismissals, size)
            for offer in self._watch.mine(self._attended(alike, self._watch, place, began), self.tally.seconds):
                self._keep(offer, self._watch, place, began)
            self._hold_back(self._watch, place, began)

    def _attended(
        self, samples: Iterable[Sample], watch: Watch, place: Place, began: datetime | None
    ) -> Iterator[Sample]:
        """Between samples, draw the held-back frames, and now and then save."""
        for sample in samples:
            yield sample
            self._hold_back(watch, place, began)
            if time.monotonic() - self._saved_at > SAVE_EVERY_S:
                self._collection.save()
                self._saved_at = time.monotonic()

    def _hold_back(self, watch: Watch, place: Place, began: datetime | None) -> None:
        for sample in watch.eventful():
            luck = int(digest(place.name, sample.number)[:8], 16) / 16**8
            if self._collection.has_room_for(luck, self._plan.budget):
                seen = watch.eye.see(sample).from_score(watch.eye.threshold)
                self._keep(Offer(sample, seen, _HELD_BACK, luck, held_back=True), watch, place, began)

    def _keep(self, offer: Offer, watch: Watch, place: Place, began: datetime | None) -> None:
        sample = offer.sample

        def develop(find: Find) -> bytes:
            pixels = sample.pixels()
            boxes = self._plan.proposer.name_picture(pixels, offer.sighting)
            is_label = [label in self._plan.labels for label in offer.shapes.labels]
            find.boxes = _rounded(Boxes.join([boxes, offer.shapes[np.array(is_label, bool)]]))
            find.shapes = _rounded(offer.shapes[~np.array(is_label, bool)])
            return encode_jpeg(pixels)

        find = Find(
            name=f"{place.prefix}{sample.number:06d}.jpg",
            source=place.name,
            number=sample.number,
            seconds=round(sample.seconds, 2),
            seen_at=began and began + timedelta(seconds=sample.seconds),
            size=sample.size,
            why=offer.why,
            worth=offer.worth,
            subjects=list(offer.subjects),
            scene=scene_of(sample.pixels(WORKING_SIDE)),
            zones=watch.eye.zones.round(5).tolist(),
            held_back=offer.held_back,
        )
        self._collection.offer(find, self._plan.budget, develop)


def _rounded(boxes: Boxes) -> dict[str, object]:
    return replace(boxes, xyxyn=boxes.xyxyn.round(5), scores=boxes.scores.round(4)).as_lists()
