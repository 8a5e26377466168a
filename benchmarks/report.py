"""The effort benchmark's tables, in Markdown, and its plot."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import gmean

from benchmarks.annotator import COSTS, Round, seconds_to

Results = dict[str, dict[str, list[Round]]]
"""By variant and by clip."""

TARGET_F1 = 0.95
_PLOT_COLUMNS = 4


def by_variant(results: Results, lengths: Mapping[str, int]) -> str:
    """Times are geometric means over the clips, in minutes. The total is for a person who checks every frame."""
    rows = []
    for name, clips in results.items():
        times = [
            (
                rounds[-1].fixing_s,
                seconds_to(TARGET_F1, rounds, lengths[clip]),
                rounds[-1].fixing_s + COSTS.scan * lengths[clip],
            )
            for clip, rounds in clips.items()
        ]
        identity = np.mean([rounds[-1].idf1 for rounds in clips.values()])
        rows.append([name, *(f"{minutes:.1f}" for minutes in gmean(np.maximum(times, 1)) / 60), f"{identity:.3f}"])
    return _table(["Variant", "Fixing, min", f"To F1 {TARGET_F1}, min", "Total, min", "IDF1"], rows)


def by_clip(clips: Mapping[str, Sequence[Round]], lengths: Mapping[str, int]) -> str:
    rows = []
    for clip, rounds in clips.items():
        last, done = rounds[-1], next((own for own in rounds if own.estimate.state == "done"), None)
        rows.append(
            [
                clip,
                f"{last.fixing_s / 60:.1f}",
                f"{seconds_to(TARGET_F1, rounds, lengths[clip]) / 60:.1f}",
                f"{last.mean_iou:.3f}",
                f"{last.idf1:.3f}",
                f"{done.spent_s / 60:.0f} min, F1 {done.f1:.3f}" if done else "not yet",
                f"{np.mean([own.machine_s for own in rounds[1:]]):.0f}",
            ]
        )
    return _table(["Clip", "Fixing, min", f"To F1 {TARGET_F1}, min", "Mean IoU", "IDF1", "Says done", "Round, s"], rows)


def calibration(clips: Mapping[str, Sequence[Round]]) -> str:
    rows = []
    for least in (1, 30):
        rounds = [own for clip in clips.values() for own in clip if own.estimate.audited >= least]
        if rounds:
            error = np.mean([abs(own.estimate.f1 - own.unchecked_f1) for own in rounds])
            width = np.mean([own.estimate.high - own.estimate.low for own in rounds])
            too_high = sum(own.estimate.low > own.unchecked_f1 for own in rounds)
            rows.append([f"{least} or more", str(len(rounds)), f"{error:.3f}", f"{width:.3f}", str(too_high)])
    return _table(["Audited frames", "Rounds", "Mean error", "Mean width", "Rounds with `low` above the truth"], rows)


def plot(results: Results, lengths: Mapping[str, int], path: Path) -> None:
    columns = min(_PLOT_COLUMNS, len(lengths))
    rows = math.ceil(len(lengths) / columns)
    figure = Figure((max(7, 3 * columns), 2.4 * rows + 0.9), layout="constrained")
    for place, clip in enumerate(lengths, 1):
        axes = figure.add_subplot(rows, columns, place)
        axes.set_title(clip, size=10)
        axes.axhline(TARGET_F1, color="grey", linestyle=":")
        for name, clips in results.items():
            points = np.array([(own.spent_s / 60, own.f1) for own in clips[clip][1:]])
            axes.plot(*points.T, marker=".", label=name if place == 1 else None)
        axes.set_xlim(left=0)
    figure.supxlabel("A simulated person's time, minutes", size=10)
    figure.supylabel("F1 of the clip's labels", size=10)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(path, dpi=90)


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]])
