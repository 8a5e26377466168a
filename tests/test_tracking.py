import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from salv.core.boxes import Boxes, iou
from salv.core.costs import Costs
from salv.core.frames import Check, Frame, Sighting
from salv.core.images import thumbnail
from salv.core.survey import Survey
from salv.tracking import tracker
from salv.tracking.cuts import scene_starts
from salv.workflows.stretches import MOST_CONTEXT_FRAMES, stretches_around
from tests import scenes

LABELS = frozenset("ab")
SCENERY = [thumbnail(scenes.draw([], seed)[0]) for seed in (1, 2)]


def track(seen, checks):
    return [sighting.boxes for sighting in tracker.track(seen, checks, Costs().break_even)]


def walker(frame, lane=0.3, speed=0.008, start=0.1):
    left = start + speed * frame
    return [left, lane, left + 0.08, lane + 0.2]


def sightings(length, objects, cut=None):
    """`objects(frame)` lists (corners, label, score); the detector adds a little noise."""
    random = np.random.default_rng(0)
    seen = []
    for frame in range(length):
        rows = objects(frame)
        xyxyn = np.reshape([row[0] for row in rows], (-1, 4)) + random.normal(0, 0.001, (len(rows), 4))
        boxes = Boxes.of(xyxyn, [row[1] for row in rows], [row[2] for row in rows])
        seen.append(Sighting(boxes, 100, 100, thumbnail=SCENERY[cut is not None and frame >= cut]))
    return seen


def check(*boxes, label="a", labels=LABELS):
    return Check(Boxes.of(boxes, [label] * len(boxes)), labels)


def follows(frames, truth, numbers):
    return all(len(frames[n]) == 1 and iou(frames[n].xyxyn, np.array([truth(n)]))[0, 0] > 0.8 for n in numbers)


def ids(frames):
    return {track_id for boxes in frames for track_id in boxes.tracks.tolist()}


def test_an_object_is_carried_through_an_occlusion():
    seen = sightings(60, lambda frame: [] if 20 < frame < 40 else [(walker(frame), "a", 0.9)])
    frames = track(seen, {0: check(walker(0)), 59: check(walker(59))})
    assert follows(frames, walker, range(60))
    assert ids(frames) == {1}


def test_an_object_that_the_detector_never_sees_is_interpolated_between_checks():
    frames = track(sightings(17, lambda frame: []), {n: check(walker(n)) for n in (0, 8, 16)})
    assert follows(frames, walker, range(17))


def test_what_a_person_deleted_stays_deleted():
    seen = sightings(17, lambda frame: [(walker(frame), "a", 0.9), (walker(0, lane=0.7), "a", 0.5)])
    frames = track(seen, {n: check(walker(n)) for n in (0, 8, 16)})
    assert follows(frames, walker, range(17))


def test_a_deleted_proposal_stays_deleted_once_the_detector_has_learnt_only_that_frame():
    seen = sightings(41, lambda frame: [(walker(frame), "a", 0.8)] * (abs(frame - 20) > 1))
    deleted = Check(Boxes.of(), LABELS, removed=Boxes.of([walker(20)], ["a"], [0.8]))
    assert ids(track(seen, {20: deleted})) == set() != ids(track(seen, {20: check()}))


def test_a_frame_that_was_not_checked_for_a_label_deletes_nothing_of_it():
    seen = sightings(17, lambda frame: [(walker(frame), "b", 0.5)])
    frames = track(seen, {n: check(labels=frozenset("a")) for n in (0, 8, 16)})
    assert follows(frames, walker, [*range(1, 8), *range(9, 16)])


def test_a_corrected_class_spreads_along_its_track():
    frames = track(sightings(30, lambda frame: [(walker(frame), "a", 0.9)]), {10: check(walker(10), label="b")})
    assert [boxes.labels.tolist() for boxes in frames] == [["b"]] * 30


def test_a_passing_false_alarm_is_dropped():
    seen = sightings(30, lambda frame: [(walker(frame), "a", 0.9)] + [(walker(0, lane=0.7), "a", 0.36)] * (frame == 9))
    assert follows(track(seen, {0: check(walker(0)), 29: check(walker(29))}), walker, range(30))


def test_two_objects_that_cross_keep_their_ids():
    def other(frame):
        return walker(frame, lane=0.31, speed=-0.008, start=0.6)

    seen = sightings(60, lambda frame: [(walker(frame), "a", 0.9)] + [(other(frame), "a", 0.8)] * (abs(frame - 31) > 4))
    frames = track(seen, {})
    leftmost = [frames[n].tracks[frames[n].xyxyn[:, 0].argmin()] for n in (0, 59)]
    assert ids(frames) == set(leftmost) == {1, 2}


def test_a_track_passes_a_checked_frame_where_the_person_said_nothing():
    seen = sightings(17, lambda frame: [(walker(frame), "a", 0.9)])
    frames = track(seen, {8: Check(Boxes.of(), LABELS, np.array([walker(8)]))})
    assert follows(frames, walker, [*range(8), *range(9, 17)])
    assert ids(frames) == {1}


def test_an_unseen_object_jolts_with_the_camera():
    jolts = np.random.default_rng(1).normal(0, 0.01, 40)

    def at(frame, start):
        return walker(frame, lane=0.3 + jolts[frame], speed=0.002, start=start)

    def objects(frame):
        return [(at(frame, start), "a", 0.9) for start in (0.1, 0.3, 0.5, 0.7)[: 3 if 15 < frame < 21 else 4]]

    frames = track(sightings(40, objects), {})
    tops = [frames[n].xyxyn[frames[n].xyxyn[:, 0].argmax(), 1] for n in range(16, 21)]
    assert np.abs(tops - (0.3 + jolts[16:21])).mean() < np.abs(jolts[16:21]).mean() / 2


def test_parked_cars_keep_their_ids_as_the_camera_drives_past():
    def cars(frame):
        distances = {car: 12 * car - 2.2 * frame for car in range(1, 22)}
        boxes = {
            car: 0.5 + np.array([(-1) ** car * 3 - 0.9, 0, (-1) ** car * 3 + 0.9, 2.5]) / d
            for car, d in distances.items()
            if 8 < d < 45
        }
        return dict(sorted(boxes.items(), key=lambda item: item[1][0]))

    frames = track(sightings(80, lambda frame: [(box, "a", 0.9) for box in cars(frame).values()]), {})
    pairs = {
        (car, boxes.tracks[iou(box[None], boxes.xyxyn).argmax()])
        for frame, boxes in enumerate(frames)
        for car, box in cars(frame).items()
    }
    assert len(pairs) == len({car for car, _ in pairs}) == len({track_id for _, track_id in pairs})


def test_nothing_is_carried_over_a_scene_cut():
    seen = sightings(40, lambda frame: [] if 20 <= frame < 26 else [(walker(frame), "a", 0.9)], cut=20)
    frames = track(seen, {18: check(walker(18), label="b")})
    assert ids(frames[:20]).isdisjoint(ids(frames[20:]))
    assert (len(frames[20]), frames[30].labels.tolist()) == (0, ["a"])


def test_fast_motion_repeated_frames_and_changes_of_light_are_not_cuts():
    view = np.random.default_rng(0).integers(40, 200, (12, 400, 3), np.uint8)
    pan = [view[:, 3 * frame :][:, :16] for frame in range(40)]
    assert scene_starts(pan) == scene_starts([picture for picture in pan for _ in range(3)]) == []
    assert scene_starts([SCENERY[0]] * 9 + [SCENERY[0] + 40] * 9) == []
    assert scene_starts([SCENERY[0]] * 9 + [SCENERY[1]] * 9) == [9]


def test_a_cut_between_two_fast_cameras_is_found_by_its_colours():
    views = np.random.default_rng(0).integers(40, 120, (2, 20, 12, 16, 3), np.uint8)
    views[1, ..., 0] += 90
    assert scene_starts(list(np.concatenate(views))) == [20]


def test_a_track_keeps_its_id_from_one_piece_of_a_long_scene_to_the_next(monkeypatch):
    monkeypatch.setattr(tracker, "FRAMES_A_PIECE", 20)
    frames = track(sightings(70, lambda frame: [(walker(frame), "a", 0.9)]), {})
    assert follows(frames, walker, range(70))
    assert ids(frames) == {1}


@pytest.mark.filterwarnings("error")
@settings(max_examples=150)
@given(st.integers(0, 10_000), st.integers(1, 14))
def test_checked_frames_come_back_untouched_and_ids_are_unique_in_a_frame(seed, length):
    random = np.random.default_rng(seed)

    def boxes():
        # A coarse grid gives equal boxes, boxes of no area, and boxes over the edge.
        xyxyn = np.sort(random.integers(-1, 6, (random.integers(4), 2, 2)) / 4, axis=1).reshape(-1, 4)
        return Boxes.of(xyxyn, random.choice(["a", "b"], len(xyxyn)), random.uniform(0.05, 1, len(xyxyn)))

    checks = {
        n: Check(boxes(), frozenset("ab"[: random.integers(1, 3)])) for n in range(length) if random.random() < 0.3
    }
    frames = track([Sighting(boxes(), 1, 1) for _ in range(length)], checks)
    assert len(frames) == length
    for number, found in enumerate(frames):
        assert len(set(found.tracks.tolist()) - {0}) == len(found)
        if number in checks:
            assert found.as_lists() == checks[number].boxes.as_lists()
        else:
            assert ((found.xyxyn >= 0) & (found.xyxyn <= 1)).all()


@given(st.sets(st.integers(0, 89_999), min_size=1, max_size=50))
def test_tracking_a_queue_in_an_hour_of_video_looks_at_a_bounded_number_of_frames(numbers):
    wanted = {Frame("v", number) for number in numbers}
    frames = [frame for stretch in stretches_around(wanted, Survey([], {"v": 90_000})) for frame in stretch]
    assert wanted <= set(frames)
    assert MOST_CONTEXT_FRAMES / 2 < len(frames) == len(set(frames)) <= len(wanted) + MOST_CONTEXT_FRAMES
