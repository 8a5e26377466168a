import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from salv.backend.status.facts import Effort, Footage, Mark
from salv.backend.status.pace import fit_pace, time_saved
from salv.backend.status.timelines import timelines
from salv.core.boxes import Boxes
from salv.core.costs import Costs
from salv.core.fixes import ACTIONS, count_fixes
from salv.core.frames import Frame
from tests import scenes


def test_each_action_is_told_from_the_others():
    lanes = [[0.1, top, 0.3, top + 0.1] for top in (0.0, 0.2, 0.4, 0.6, 0.8)]
    proposed = Boxes.of(lanes[:4], ["car", "car", "car", "bus"])
    left = Boxes.of([lanes[0], np.add(lanes[1], [0.05, 0, 0.05, 0]), lanes[2], lanes[4]], ["car", "car", "van", "van"])
    assert count_fixes(proposed, left) == {
        "car": {"accepted": 1, "edited": 2},
        "bus": {"deleted": 1},
        "van": {"drawn": 1},
    }


@given(st.integers(0, 999), st.integers(0, 999), st.integers(0, 3))
def test_every_box_is_counted_once(one, other, kept):
    proposed, left = scenes.scene(one)[1], scenes.scene(other)[1][:kept]
    accepted, edited, deleted, drawn = (
        sum(own.get(a, 0) for own in count_fixes(proposed, left).values()) for a in ACTIONS
    )
    assert (accepted + edited + deleted, accepted + edited + drawn) == (len(proposed), len(left))


def team(frames, pace=(2, 0.3, 3, 1.5, 6)):
    random = np.random.default_rng(0)
    counts = random.poisson((4, 1, 0.5, 1), (frames, 4))
    seconds = (pace[0] + counts @ pace[1:]) * random.lognormal(0, 0.15, frames)
    # One frame in twenty includes a break.
    seconds[::20] += 600
    fixes = ({"car": dict(zip(ACTIONS, own, strict=True))} for own in counts.tolist())
    return [Effort("1", 1, *pair) for pair in zip(seconds.tolist(), fixes, strict=True)]


def test_a_teams_pace_is_found_in_spite_of_breaks():
    pace = fit_pace(team(300), Costs())
    assert (pace.source, pace.frames) == ("fitted", 300)
    assert (pace.drawn, pace.edited) == pytest.approx((6, 3), rel=0.1)
    saved = time_saved(
        [Effort("1", 1, 5, {"car": {"accepted": 10}}), Effort("1", None, 5, {"car": {"drawn": 9}})], pace
    )
    assert (saved["frames"], saved["seconds"]) == (1, pytest.approx(57, rel=0.1))


def test_what_the_frames_cannot_tell_is_not_called_measured():
    efforts = [
        Effort("1", 1, 3 + 9 * n + 0.7 * (3 - n), {"car": {"drawn": n, "accepted": 3 - n}}) for n in [0, 1, 3] * 10
    ]
    pace = fit_pace(efforts, Costs())
    assert (pace.measured, pace.scan, pace.drawn) == (("drawn",), pytest.approx(5.1), pytest.approx(8.3))


def test_without_enough_evidence_the_costs_are_called_what_they_are():
    alike = [Effort("1", 1, 9, {"car": {"drawn": 2}})] * 100
    assert {fit_pace(efforts, Costs()).source for efforts in ([], team(19), alike)} == {"published"}
    assert fit_pace([], Costs(draw=5)).source == "settings"


def test_a_long_clip_has_few_marks_and_true_counts(tmp_path):
    marks = [Mark(Frame("v", number), "checked", f"/{number}") for number in range(0, 90_000, 9)]
    [line] = timelines(Footage({"v": ("hour.mp4", 90_000)}, marks), tmp_path, 1)
    assert (line["checked"], len(line["marks"])) == (10_000, 150)
    assert timelines(Footage({"v": ("hour.mp4", 90_000)}, marks), tmp_path, 2) == []
