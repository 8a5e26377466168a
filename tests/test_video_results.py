import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.editor_frames import EditorFrames
from salv.backend.label_studio.video_results import as_document, read_regions, to_regions
from salv.core.boxes import Boxes
from salv.tracking.keyframes import FAITHFUL_IOU, boxes_on, key_tracks
from tests import scenes
from tests.label_studio.studio import video_config_of

CONFIG = parse_config(video_config_of("a", "b"))


def steady(length, shown=lambda number: True):
    boxes = [Boxes.of([(n / 200, 0.1, n / 200 + 0.2, 0.4)], ["a"], tracks=1) for n in range(length)]
    return [own if shown(number) else Boxes.of() for number, own in enumerate(boxes)]


def editor(length, own_rate, rate):
    return EditorFrames(np.arange(length + 1) / own_rate, rate)


def test_steady_motion_takes_two_key_frames_and_ends():
    [track] = key_tracks(steady(100, lambda number: 10 <= number < 90))
    assert (track.frames.tolist(), track.goes_on.tolist()) == ([10, 89], [True, False])


@given(st.integers(0, 10_000), st.integers(1, 40), st.sampled_from([(30, 30), (30, 25), (10, 24), (30000 / 1001, 30)]))
def test_the_editor_shows_what_was_proposed_on_every_frame(seed, length, rates):
    random = np.random.default_rng(seed)
    starts = 0.1 + random.normal(0, 0.004, (length, 3, 2)).cumsum(0) + np.arange(3)[:, None] / 4
    frames = [
        Boxes.of(np.hstack([own, own + 0.1]), ["a", "b", "ab"[n > 9]], tracks=[1, 2, 3])[random.random(3) < 0.9]
        for n, own in enumerate(starts)
    ]
    counted = editor(length, *rates)
    regions = read_regions(to_regions(frames, counted, CONFIG, 1), CONFIG)
    numbers = np.arange(counted.count)
    for shown, number in zip(boxes_on([r.track for r in regions], numbers), counted.to_video(numbers), strict=True):
        assert scenes.agree(shown, frames[number], FAITHFUL_IOU - 1e-3)


@pytest.mark.parametrize(("rate", "count", "at_two_seconds"), [("25", 534, 50), (None, 513, 48), ("$fps", 641, 60)])
def test_frames_are_mapped_by_time_whatever_the_rate(rate, count, at_two_seconds):
    """label-studio issue 6493."""
    counted = editor(641, 30, parse_config(video_config_of("a", rate=rate)).rate({"fps": "30"}))
    assert counted.count == count
    assert counted.to_video(np.array([0, at_two_seconds])).tolist() == [0, 60]
    assert counted.from_video()[[0, 60]].tolist() == [0, at_two_seconds]


@pytest.mark.parametrize(("written", "rate"), [("0.04", 25), ("29.97", 29.97), ("fast", 24), ("$none", 24), ("0", 24)])
def test_the_rate_is_read_as_the_editor_reads_it(written, rate):
    assert parse_config(video_config_of("a", rate=written)).rate({}) == rate


@given(st.lists(st.integers(10, 200), min_size=2, max_size=40), st.sampled_from([120, 240]))
def test_a_variable_rate_maps_both_ways(lengths_ms, rate):
    counted = EditorFrames(np.cumsum([0, *lengths_ms]) / 1000, rate)
    assert counted.to_video(counted.from_video())[:-1].tolist() == list(range(len(lengths_ms) - 1))


def test_key_frames_are_sorted_and_have_every_field():
    """label-studio issue 4930."""
    [region] = to_regions(steady(150, lambda number: number in (143, 145)), editor(150, 24, 24), CONFIG, 1)
    assert [key["frame"] for key in region["value"]["sequence"]] == [144, 146]
    for key in region["value"]["sequence"]:
        assert set(key) == {"frame", "enabled", "x", "y", "width", "height", "rotation", "time"}


def test_only_key_frames_that_a_person_set_or_moved_are_theirs():
    [region] = to_regions(steady(50), editor(50, 24, 24), CONFIG, 1)
    written = {read.id: read.keys for read in read_regions([region], CONFIG)}
    first, last = region["value"]["sequence"]
    region["value"]["sequence"] = [first | {"x": first["x"] + 1e-9}, last | {"x": 1.0}, first | {"frame": 20}]
    drawn = region | {"id": "mine", "value": {"labels": ["b"], "sequence": [first | {"frame": 7}]}}
    regions = list(read_regions([region, drawn], CONFIG))
    assert as_document(regions, written)["frames"] == [19, 49, 6]
    assert as_document(regions, {region["id"]: None})["frames"] == [6]


@pytest.mark.parametrize("value", [None, {}, {"sequence": 3}, {"sequence": [None, {"frame": "x"}, {"frame": 1e99}]}])
def test_a_malformed_region_is_passed_over(value):
    assert list(read_regions([{"type": "videorectangle", "to_name": "video", "value": value}, 3], CONFIG)) == []
