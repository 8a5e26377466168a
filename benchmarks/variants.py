"""The ways of running the loop that the effort benchmark compares."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from benchmarks.replay import usual_totals
from salv.core.frames import Check, Sighting
from salv.selectors.catalogue import CLIP_SELECTORS
from salv.tracking.tracker import track
from salv.workflows.policy import Policy

THESIS = Policy(tracking=False)
# The thesis's rounds double the checked frames, until every 5th is checked.
_LAST_SPACING = 5


@dataclass(frozen=True)
class Variant:
    """`patches` replace names in SALV's modules, so that the product needs no switch for each of its parts."""

    selector: str = "auto"
    policy: Policy = field(default_factory=Policy)
    totals: Callable[[int], list[int]] = usual_totals
    patches: Mapping[str, object] = field(default_factory=dict)


def every(first: int, last: int = _LAST_SPACING) -> Callable[[int], list[int]]:
    spacings = [first >> halvings for halvings in range(round(math.log2(first / last)) + 1)]
    return lambda length: sorted({max(2, math.ceil(length / spacing)) for spacing in spacings})


def scaled(factor: float) -> Callable[[int], list[int]]:
    return lambda length: usual_totals(round(factor * length))


def _unpinned(seen: Sequence[Sighting], checks: Mapping[int, Check], threshold: float, ids_used: int) -> list[Sighting]:
    found = track(seen, {}, threshold, ids_used)
    return [replace(own, boxes=checks[n].boxes) if n in checks else own for n, own in enumerate(found)]


DEFAULT = "default"
STUDIES: dict[str, dict[str, Variant]] = {
    "headline": {DEFAULT: Variant(), "max-dial": Variant("max-dial")},
    # One run is too noisy to tell these two apart, so each gets rounds of five sizes.
    "auto": {
        f"{name}, rounds times {factor}": Variant(name, Policy(audits=True), scaled(factor))
        for factor in (0.7, 0.85, 1, 1.15, 1.3)
        for name in ("auto", "max-dial")
    },
    "schedules": {
        "every 20th, no rounds": Variant("max-dial", THESIS, every(20, 20)),
        "every 80th, then min-dial": Variant("min-dial", THESIS, every(80)),
        "every 80th, then max-dial": Variant("max-dial", THESIS, every(80)),
        "every 1280th, then max-dial": Variant("max-dial", THESIS, every(1280)),
    },
    "selectors": {
        f"{name}{'' if tracking else ', no tracking'}": Variant(name, Policy(tracking=tracking, audits=False))
        for tracking in (False, True)
        for name in CLIP_SELECTORS
    },
    "ablations": {
        DEFAULT: Variant(),
        "without tracking": Variant(policy=THESIS),
        "without pinning tracks to checks": Variant(patches={"salv.workflows.proposer.track": _unpinned}),
        "without bridging gaps": Variant(patches={"salv.tracking.linking.GAPS": (1,)}),
        "without dropping deleted tracks": Variant(patches={"salv.tracking.paths._was_deleted": lambda *_: False}),
        "without the detector's offset": Variant(patches={"salv.tracking.smoothing.OFFSET": np.full(4, 1e-3)}),
        "without camera shake": Variant(patches={"salv.tracking.shake.LEAST_CORRELATION": math.inf}),
        "without everyday words for classes": Variant(patches={"salv.core.labels._COCO_CLASSES": {}}),
        "without the learnt threshold": Variant(patches={"salv.workflows.threshold._SHIFTS": np.zeros(1)}),
        "without audits": Variant(policy=Policy(audits=False)),
        "max-dial, with audits": Variant("max-dial", Policy(audits=True)),
    },
}
