"""Drawing frames at random, to audit the proposals on frames that no selector would have asked for."""

import hashlib
import heapq
import zlib
from collections.abc import Iterator, Sequence

import numpy as np

from salv.core.frames import Frame
from salv.core.survey import Survey

FRAMES_AN_AUDIT = 5
# The length of the wholly random round that must be checked before SALV says "done".
CLOSING_AUDITS = 15
_GOLDEN_RATIO = (5**0.5 - 1) / 2


def random_frames(survey: Survey, count: int) -> list[Frame]:
    """Return the first open frames of one fixed shuffle, so that the draw holds still while people work.

    Every frame is as likely as any other. Steps of the golden ratio from a random start spread a clip's evenly.
    """
    draws = [(_place(image.media), image) for image in survey.images if survey.is_open(image)]

    def of_clip(position: int, clip: str, length: int) -> Iterator[tuple[float, Frame]]:
        # Not seeded by the clip's name, which for a file changes when it is copied.
        keys = (_start(f"{position} {length}") + _GOLDEN_RATIO * np.arange(length)) % 1
        shuffled = ((float(keys[number]), Frame(clip, int(number))) for number in keys.argsort())
        open_ones = (draw for draw in shuffled if survey.is_open(draw[1]))
        return (draw for _, draw in zip(range(count), open_ones, strict=False))

    for position, (clip, length) in enumerate(survey.clips.items()):
        draws += of_clip(position, clip, length)
    return [frame for _, frame in heapq.nsmallest(count, draws)]


def audit_places(survey: Survey, count: int, closing: bool) -> list[int]:
    """Return the places of a queue that go to audits: every fifth frame of the work, however short the rounds.

    A closing round comes first, and is all audits.
    """
    random_run = CLOSING_AUDITS if closing else 0
    done = len(survey.checks)
    return [place for place in range(count) if place < random_run or (done + place + 1) % FRAMES_AN_AUDIT == 0]


def interleave(chosen: Sequence[Frame], audits: Sequence[Frame], places: Sequence[int]) -> list[Frame]:
    queue = list(chosen)
    for place, audit in zip(places, audits, strict=False):
        queue.insert(place, audit)
    return queue


def _place(image: str) -> float:
    """Seeding a generator for each of 100,000 images would take seconds."""
    return int.from_bytes(hashlib.blake2b(image.encode(), digest_size=6).digest()) / 2**48


def _start(name: str) -> float:
    return float(np.random.default_rng(zlib.crc32(name.encode())).random())
