import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from salv.core.boxes import Boxes, corners
from salv.core.costs import Costs
from salv.core.frames import Check, Frame, Sighting
from salv.core.review import f1_of, review
from salv.core.survey import Survey
from salv.selectors.audits import CLOSING_AUDITS, audit_places, random_frames
from salv.workflows.doubt import with_doubt
from salv.workflows.estimate import estimate
from salv.workflows.forecasts import Forecast, Forecasts, Outcome
from salv.workflows.policy import Policy
from salv.workflows.threshold import USUAL_DETECTOR_SCORE, best_threshold

LABELS = frozenset("ab")
PLACES = np.array([[place / 10, 0, (place + 0.9) / 10, 0.5] for place in range(10)])


def frame_with(scores, real, reason="audit"):
    """Ten candidates in a row, of which the person keeps those that are `real`."""
    seen = Sighting(Boxes.of(PLACES, ["a"] * 10, scores), 1, 1, tracked=True).from_score(Costs().break_even)
    seen, check = with_doubt(seen, Costs()), Check(Boxes.of(PLACES[real], ["a"] * int(real.sum())), LABELS)
    return seen, Outcome(Forecast.of(seen, True, 0, reason), check, 1.0)


def test_a_review_counts_each_action_and_nothing_that_the_check_is_silent_on():
    proposed = Boxes.of(PLACES[:5], ["a", "b", "a", "a", "c"])
    found = review(proposed, Check(Boxes.of(PLACES[[0, 1, 9]], ["a"] * 3), LABELS, corners(PLACES[3])))
    assert (found.right, found.relabelled, found.removed, found.drawn) == (1, 1, 1, 1)
    assert found.seconds(Costs(draw=100, remove=10, relabel=1)) == 111


def test_with_nothing_checked_the_threshold_follows_the_costs():
    assert best_threshold([], Costs(), True, True) == pytest.approx(8 / 42.5)
    assert best_threshold([], Costs(draw=5, remove=5), True, True) == pytest.approx(0.5)
    assert best_threshold([], Costs(), False, True) == pytest.approx(USUAL_DETECTOR_SCORE)


@pytest.mark.parametrize("real_from", [0.05, 0.6])
def test_the_threshold_moves_to_where_boxes_turn_real(real_from):
    scores = np.random.default_rng(0).uniform(0.01, 1, (150, 10))
    outcomes = [frame_with(own, own > real_from)[1] for own in scores]
    assert best_threshold(outcomes, Costs(), True, True) == pytest.approx(real_from, abs=0.05)
    # Scores of the detector alone, or of the base weights, mean something else.
    assert best_threshold(outcomes, Costs(), False, True) == pytest.approx(USUAL_DETECTOR_SCORE)
    assert best_threshold(outcomes, Costs(), True, False) == pytest.approx(Costs().break_even)


def project(random, overconfidence, audits, reason="audit", level=0.96):
    """Return an estimate and the truth, where mistakes are so many times as common as the scores say."""
    scores = random.beta(level * 30, (1 - level) * 30, (300 + audits, 10))
    frames = [frame_with(own, random.random(10) > overconfidence * (1 - own), reason) for own in scores]
    checks = {Frame("v", number): outcome.check for number, (_, outcome) in enumerate(frames[:audits])}
    survey = Survey([], {"v": len(frames)}, checks=checks)
    found = estimate(survey, [seen for seen, _ in frames[audits:]], [o for _, o in frames[:audits]], Policy())
    reviews = [outcome.review for _, outcome in frames[audits:]]
    return found, f1_of(*np.sum([(own.right, own.false, own.missed) for own in reviews], axis=0))


@pytest.mark.parametrize("overconfidence", [0.3, 1, 3])
def test_thirty_audits_correct_scores_that_are_too_bold_or_too_shy(overconfidence):
    trials = [project(np.random.default_rng(seed), overconfidence, 30) for seed in range(10)]
    assert np.mean([abs(found.f1 - truth) for found, truth in trials]) < 0.02
    assert sum(found.low > truth for found, truth in trials) <= 1
    assert all(found.high - found.low < 0.1 and found.audited == 30 for found, _ in trials)


def test_frames_that_a_selector_chose_are_no_audit():
    found, _ = project(np.random.default_rng(0), 1, 30, "selector")
    assert (found.audited, found.low, found.high, found.state, found.seconds_left) == (0, 0, 1, "working", None)


def test_done_takes_a_wholly_random_round_and_good_labels():
    def state(reason, audits=CLOSING_AUDITS, level=0.99):
        return project(np.random.default_rng(0), 1, audits, reason, level)[0].state

    assert state("audit") == state("closing audit", CLOSING_AUDITS - 1) == "confirming"
    assert state("closing audit") == "done"
    assert state("closing audit", level=0.8) == "working"


def test_worse_labels_leave_more_work():
    better, worse = (project(np.random.default_rng(0), 1, 30, level=level)[0] for level in (0.88, 0.7))
    assert 0 < better.frames_left < worse.frames_left <= 300
    assert better.frames_left * Costs().scan < better.seconds_left < worse.seconds_left


def test_a_forecast_is_judged_by_the_check_as_it_is_now(tmp_path):
    forecasts, frame = Forecasts(tmp_path), Frame("v", 3)
    _, outcome = frame_with(np.full(10, 0.9), np.ones(10, bool))
    forecasts.record({frame: outcome.forecast}, set())
    assert forecasts.outcomes({Frame("v", 4): outcome.check}) == []
    assert forecasts.outcomes({frame: outcome.check})[0].review.removed == 0
    assert forecasts.outcomes({frame: Check(Boxes.of(), LABELS)})[0].review.removed == 10


def test_a_check_is_marked_with_what_the_person_kept_and_removed(tmp_path):
    forecasts, frame = Forecasts(tmp_path), Frame("v", 3)
    forecasts.record({frame: frame_with(np.array([0.9] * 3 + [0.1] * 7), np.ones(10, bool))[1].forecast}, set())
    left = Boxes.of([PLACES[0], PLACES[1] + 0.01, PLACES[5]], ["a"] * 3)
    check = forecasts.marked(Survey([], checks={frame: Check(left, LABELS)})).checks[frame]
    assert check.drawn.tolist() == [False, True, True]
    assert np.allclose(check.removed.xyxyn, PLACES[1:3])


def test_every_frame_is_as_likely_to_be_audited():
    draws = [
        frame.number / length for length in range(500, 900) for frame in random_frames(Survey([], {"v": length}), 3)
    ]
    assert np.histogram(draws, 8, (0, 1))[0] == pytest.approx([150] * 8, abs=35)
    survey = Survey([], {"long": 3000, "short": 1000}, [Frame(str(number)) for number in range(1000)])
    media = [frame.media for frame in random_frames(survey, 500)]
    assert (media.count("long"), media.count("short")) == pytest.approx((300, 100), abs=25)


@given(st.integers(1, 60), st.sets(st.integers(0, 59)), st.integers(0, 70))
def test_audits_are_open_frames_and_hold_still(length, closed, count):
    survey = Survey([], {"v": length}, passed={Frame("v", number) for number in closed if number < length})
    draw = random_frames(survey, count)
    assert len(set(draw)) == min(count, survey.open_count)
    assert (
        draw == [frame for frame in random_frames(Survey([], {"v": length}), length) if survey.is_open(frame)][:count]
    )


@given(st.lists(st.integers(1, 9), min_size=1, max_size=12))
def test_a_fifth_of_the_work_is_audited_however_it_is_cut_into_rounds(rounds):
    done = audits = 0
    for count in rounds:
        audits += len(audit_places(Survey([], checks=dict.fromkeys(range(done))), count, closing=False))
        done += count
    assert audits == done // 5
