"""Fitting the weights in tracking/belief.py, and testing them on clips that they were not fitted to."""

from collections.abc import Sequence
from pathlib import Path
from unittest import mock

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.annotator import COSTS
from benchmarks.clips import LabelledClip
from benchmarks.effort import open_inputs, parser_for, play
from benchmarks.variants import Variant
from salv.core.boxes import Boxes, Floats, areas
from salv.tracking import belief, tracker
from salv.tracking.clues import all_clues
from salv.tracking.evidence import Evidence
from salv.tracking.paths import Path as Track
from salv.workflows.base_model import Base
from salv.workflows.threshold import savings

# A round with fewer boxes than this counts for less than the others.
_FULL_ROUND_BOXES = 1500
_RIDGE = 2e-5


def gather(clip: LabelledClip, base: Base, series: Path) -> Floats:
    """Return a row for each candidate box of each round: its weight, whether it was right, and its clues."""
    rounds = []

    def believe(evidence: Evidence, paths: Sequence[Track]) -> Floats:
        clues, beliefs = all_clues(evidence, paths), belief.believe(evidence, paths)
        if evidence.length != clip.length:
            return beliefs
        frames, xyxyn = (np.concatenate([getattr(path, part) for path in paths]) for part in ("frames", "xyxyn"))
        boxes, saved = Boxes.of(xyxyn.clip(0, 1), [clip.labels[0]] * len(frames), beliefs), np.zeros(len(frames))
        for frame in set(frames.tolist()) - evidence.rejected.keys():
            saved[frames == frame] = savings(boxes[frames == frame], clip.truth[frame], COSTS)
        saved[areas(boxes.xyxyn) == 0] = 0
        weights = np.full(len(frames), 1 / max(len(frames), _FULL_ROUND_BOXES))
        rounds.append(np.column_stack([weights, saved > 0, *(clues[name] for name in belief.WEIGHTS)])[saved != 0])
        return beliefs

    with mock.patch.object(tracker, "believe", believe):
        play(clip, Variant("max-dial"), base, series)
    return np.concatenate([np.zeros((0, 2 + len(belief.WEIGHTS))), *rounds])


def fit(rows: Floats) -> Floats:
    shares, right, clues = rows[:, 0] / rows[:, 0].sum(), rows[:, 1], rows[:, 2:]

    def loss(weights: Floats) -> tuple[float, Floats]:
        odds = clues @ weights
        value = shares @ (np.logaddexp(0, odds) - right * odds) + _RIDGE * weights @ weights
        return float(value), clues.T @ (shares * (expit(odds) - right)) + 2 * _RIDGE * weights

    return minimize(loss, np.zeros(clues.shape[1]), jac=True, method="L-BFGS-B").x


def seconds_lost(rows: Floats, weights: Floats) -> float:
    """Return the cost of proposing the wrong candidates, beside proposing exactly the right ones."""
    proposed, right = expit(rows[:, 2:] @ weights) >= COSTS.break_even, rows[:, 1] > 0
    return float(COSTS.remove * (proposed & ~right).sum() + COSTS.draw * (right & ~proposed).sum())


def main() -> None:
    options = parser_for(__doc__).parse_args()
    clips, base = open_inputs(options)
    rows = {clip.name: gather(clip, base, options.work.absolute() / "series") for clip in clips}
    weights = fit(np.concatenate(list(rows.values())))
    print("\n".join(f'    "{name}": {weight:.2f},' for name, weight in zip(belief.WEIGHTS, weights, strict=True)))
    print("\n| Clip | Minutes lost, fitted on all | Fitted on the others |\n|---|---|---|")
    for name, own in rows.items() if len(rows) > 1 else ():
        others = fit(np.concatenate([theirs for other, theirs in rows.items() if other != name]))
        print(f"| {name} | {seconds_lost(own, weights) / 60:.0f} | {seconds_lost(own, others) / 60:.0f} |")


if __name__ == "__main__":
    main()
