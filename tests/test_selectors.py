import statistics
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import jensenshannon

from salv.core.boxes import Boxes
from salv.core.costs import Costs
from salv.core.errors import SalvError
from salv.core.frames import Check, Frame, Sighting
from salv.core.survey import Survey
from salv.selectors.catalogue import CLIP_SELECTORS, selector_named
from salv.selectors.interface import MOST_FRAMES_LOOKED_AT
from salv.workflows.doubt import with_doubt

every_selector = pytest.mark.parametrize("name", CLIP_SELECTORS)


def boxes_at(frame, seed=0):
    random = np.random.default_rng([seed, frame.number, *frame.media.encode()])
    starts = random.uniform(0, 0.9, (random.integers(0, 5), 2))
    return Boxes.of(np.hstack([starts, starts + 0.1]), ["a"] * len(starts), random.uniform(0.3, 1, len(starts)))


def looker(boxes=boxes_at, appearance=lambda frame: np.frombuffer(frame.key.encode()[:3], np.uint8)):
    def look(frames, tracked=False):
        return {frame: with_doubt(Sighting(boxes(frame), 1, 1, appearance(frame)), Costs()) for frame in frames}

    return look


def survey_of(clips, checked=(), boxes=boxes_at, **more):
    return Survey([], clips, checks={frame: Check(boxes(frame), frozenset()) for frame in checked}, **more)


def numbers(name, length, anchors, count, look=None, boxes=boxes_at):
    survey = survey_of({"v": length}, [Frame("v", number) for number in anchors], boxes)
    return [frame.number for frame in selector_named(name).select(survey, look or looker(), count)]


@st.composite
def projects(draw):
    clips = dict(zip("uvw", draw(st.lists(st.integers(1, 40), max_size=3)), strict=False))
    images = [Frame(f"i{number}") for number in range(draw(st.integers(0, 8)))]
    frames = [Frame(clip, number) for clip, length in clips.items() for number in range(length)] + images
    some = st.sets(st.sampled_from(frames)) if frames else st.just(set())
    checked = draw(some)
    return survey_of(clips, checked, images=images, passed=draw(some) - checked), frames


@every_selector
@given(projects(), st.integers(0, 140), st.booleans())
def test_contract(name, project, count, readable):
    survey, frames = project
    look = looker() if readable else lambda frames, tracked=False: {}
    open_frames = set(filter(survey.is_open, frames))
    chosen = selector_named(name).select(survey, look, count)
    assert len(chosen) == len(set(chosen)) == min(count, len(open_frames))
    assert set(chosen) <= open_frames
    assert chosen == selector_named(name).select(survey, look, count)


@every_selector
def test_every_method_starts_from_evenly_spaced_anchors(name):
    assert numbers(name, 161, [], 5) == [0, 160, 80, 40, 120]


@every_selector
def test_a_clip_that_nobody_has_seen_comes_first(name):
    survey = survey_of({"seen": 100, "new": 100}, [Frame("seen", number) for number in (0, 50, 99)])
    chosen = selector_named(name).select(survey, looker(), 2)
    assert chosen == [Frame("new", 0), Frame("new", 99)]


@every_selector
def test_an_hour_of_video_needs_no_more_sightings_than_two_minutes(name):
    looked = []
    chosen = numbers(
        name, 90_000, [0, 30_000, 89_999], 50, lambda frames, **_: looked.extend(frames) or looker()(frames)
    )
    assert len(chosen) == 50
    assert len(looked) <= MOST_FRAMES_LOOKED_AT + 50


# Each function below transcribes the thesis's definition for one gap.
def thesis_jsd(left, right, person, detector):
    def divergence(one, other):
        if len(one) == 0 or len(other) == 0:
            return 0
        counts = [np.histogram([(b[0] + b[2]) / 2 for b in boxes.xyxyn], 8, (0, 1))[0] for boxes in (one, other)]
        return jensenshannon(*counts, base=2) ** 2

    return {
        n: (divergence(detector(n), person(left)) + divergence(detector(n), person(right))) / 2
        for n in range(left + 1, right)
    }


def thesis_confidence(statistic):
    return lambda left, right, person, detector: {
        n: -statistic(detector(n).scores.tolist()) for n in range(left + 1, right) if len(detector(n))
    }


SCORED = {
    "jsd": thesis_jsd,
    "mean-confidence": thesis_confidence(statistics.mean),
    "median-confidence": thesis_confidence(statistics.median),
    "lowest-confidence": thesis_confidence(min),
}
anchor_lists = st.lists(st.integers(2, 25), min_size=1, max_size=6).map(lambda widths: [0, *np.cumsum(widths).tolist()])


@pytest.mark.parametrize("name", SCORED)
@given(anchor_lists, st.integers(1, 1000))
def test_scored_selectors_pick_the_best_frame_of_each_gap(name, anchors, seed):
    look = looker(lambda frame: boxes_at(frame, seed))
    chosen = sorted(numbers(name, anchors[-1] + 1, anchors, len(anchors) - 1, look))
    for (left, right), pick in zip(pairwise(anchors), chosen, strict=True):
        scores = SCORED[name](left, right, lambda n: boxes_at(Frame("v", n)), lambda n: boxes_at(Frame("v", n), seed))
        assert scores[pick] == pytest.approx(max(scores.values())) if scores else left < pick < right


@pytest.mark.parametrize("name", SCORED)
def test_a_gap_whose_scores_all_tie_gives_its_middle(name):
    assert numbers(name, 21, [0, 20], 1, looker(lambda frame: Boxes.of())) == [10]


def test_confidence_ranks_across_clips():
    survey = survey_of({"u": 9, "v": 9}, [Frame(clip, number) for clip in "uv" for number in (0, 8)])
    scores = {Frame("u", 2): 0.5, Frame("v", 7): 0.4}
    look = looker(lambda frame: Boxes.of([(0, 0, 1, 1)], ["a"], [scores.get(frame, 0.9)]))
    assert selector_named("lowest-confidence").select(survey, look, 2) == [Frame("v", 7), Frame("u", 2)]


@given(st.integers(1, 5), st.integers(1, 4))
def test_max_dial_takes_every_80th_then_the_40ths_and_so_on(gaps, rounds):
    length, spacing = 80 * gaps + 1, 80 // 2 ** (rounds - 1)
    anchors = range(0, length, spacing)
    assert numbers("max-dial", length, anchors, len(anchors) - 1) == list(range(spacing // 2, length, spacing))


def test_max_dial_serves_the_widest_gap_of_any_clip():
    survey = survey_of({"u": 11, "v": 81}, [Frame("u", 0), Frame("u", 10), Frame("v", 0), Frame("v", 80)])
    assert selector_named("max-dial").select(survey, looker(), 3) == [Frame("v", n) for n in (40, 20, 60)]


@given(anchor_lists, st.integers(1, 3))
def test_min_dial_moves_inward_from_each_anchor(anchors, rounds):
    length = anchors[-1] + 1
    expected = [n for n in range(length) if 0 < min(abs(n - anchor) for anchor in anchors) <= rounds]
    assert sorted(numbers("min-dial", length, anchors, len(expected))) == expected


def test_auto_asks_where_the_doubt_is_and_spreads_out_where_there_is_none():
    def doubtful_in(trouble):
        return looker(lambda frame: Boxes.of([(0, 0, 1, 1)], ["a"], [0.4 if frame.number in trouble else 1]))

    chosen = numbers("auto", 201, [0, 100, 200], 4, doubtful_in(range(120, 150)))
    assert chosen[:2] == [150, 125]
    assert sorted(numbers("auto", 201, [0, 100, 200], 2, doubtful_in([]))) == [50, 150]


def test_random_takes_any_one_frame_of_each_gap():
    chosen = sorted(numbers("random", 2001, range(0, 2001, 5), 400))
    assert [number // 5 for number in chosen] == list(range(400))
    assert all(70 < count < 130 for count in np.bincount(np.array(chosen) % 5)[1:])


def test_loose_images_cover_each_kind_of_scene_and_prefer_doubt():
    images = [Frame(f"{kind}{number}") for kind in "abcd" for number in range(5)]
    look = looker(
        lambda frame: Boxes.of([(0, 0, 1, 1)], ["a"], [0.5 if frame.media.endswith("3") else 0.99]),
        lambda frame: np.eye(4)["abcd".index(frame.media[0])],
    )
    chosen = selector_named("max-dial").select(survey_of({}, [Frame("a0")], images=images), look, 3)
    assert sorted(frame.media for frame in chosen) == ["b3", "c3", "d3"]


def test_names_are_forgiving_and_a_wrong_one_lists_the_right_ones():
    assert selector_named("Max_DIAL").name == "max-dial"
    with pytest.raises(SalvError, match="median-confidence"):
        selector_named("best")
