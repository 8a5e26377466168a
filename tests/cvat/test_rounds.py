"""One person in one job, round after round, with an editor that is often out of date."""

import copy

import pytest

from benchmarks.cvat_editor import box_of
from salv.backend.cvat import observing, work
from salv.backend.cvat.api import Api
from salv.backend.cvat.writing import BusyError
from salv.core.errors import SalvError
from tests import scenes
from tests.cvat.team import CAR, OTHER_CAR, PERSON, SCALE, boxes, key_frames, moved, pixels_of
from tests.support import eventually

COLOUR = {"name": "colour", "mutable": False, "input_type": "text", "values": [""], "default_value": ""}


def parked(shift=0):
    return lambda frame: boxes(("car", moved(CAR, shift), 1))


def lefts(editor, length=20):
    return [[round(box[0]) for _, box in editor.shown(frame)] for frame in range(length)]


@pytest.fixture
def job(team):
    [job] = team.project({"name": "car", "type": "any", "attributes": [COLOUR]}, "person").video(20)
    team.connect()
    return job


def before_request(monkeypatch, action, happen):
    """Have something happen once, just before SALV sends a write."""
    send, left = Api.send, [happen]

    def late(api, method, path, query, body=None):
        if query.get("action") == action and left:
            left.pop()()
        return send(api, method, path, query, body)

    monkeypatch.setattr(Api, "send", late)


def test_better_proposals_reach_the_stretches_and_checked_frames_stay(team, job):
    team.propose(job, parked(), queue=[5, 12])
    editor = team.editor(job)
    editor.change(editor.shown(5)[0][0], 5, points=moved(CAR, 2))
    editor.save()
    editor.resolve(editor.open_issues()[0])
    [(edited, _)] = team.editor(job).shown(5)

    team.propose(job, parked(8), queue=[16])
    editor.reload()
    assert lefts(editor) == [[{5: 12, 12: 10}.get(frame, 18)] for frame in range(20)]
    assert editor.shown(5)[0][0] == edited
    assert sorted(issue["frame"] for issue in editor.open_issues()) == [12, 16]
    assert {frame: pixels_of(check) for frame, check in team.checks().items()} == {5: [moved(CAR, 2)]}


def test_a_check_follows_a_later_save_and_reopening_takes_it_back(team, job):
    team.propose(job, parked(), queue=[5])
    editor = team.editor(job)
    editor.change(editor.shown(5)[0][0], 5, points=moved(CAR, 2))
    [issue] = editor.open_issues()
    editor.resolve(issue)
    assert pixels_of(team.checks()[5]) == [CAR]
    team.propose(job, parked(8))
    editor.save()
    assert pixels_of(team.checks()[5]) == [moved(CAR, 2)]
    assert team.tend() == []
    editor.resolve(issue, resolved=False)
    assert team.checks() == {}


def test_a_stale_edit_wins_and_its_doubles_are_removed(team, job):
    team.propose(job, parked())
    stale = team.editor(job)
    team.propose(job, parked(8), queue=[5])
    stale.change(stale.objects[0], 10, points=moved(CAR, 1))
    stale.save()
    assert max(map(len, lefts(team.editor(job)))) == 2

    assert team.tend() == ["tend"]
    editor = team.editor(job)
    assert [key_frames(track) for track in editor.objects] == [[(0, False), (10, False), (19, False)]]
    assert {frame: pixels_of(check) for frame, check in team.checks().items()} == {10: [moved(CAR, 1)]}


def test_a_stale_deletion_reaches_the_pieces_that_were_cut_off_since(team, job):
    team.propose(job, lambda frame: boxes(("car", CAR, 1), ("car", OTHER_CAR, 2)))
    stale = team.editor(job)
    team.propose(job, lambda frame: boxes(("car", moved(CAR, 4), 1), ("car", OTHER_CAR, 2)), queue=[5])
    stale.remove(stale.shown(0)[0][0])
    stale.save()
    team.tend()
    team.propose(job, lambda frame: boxes(("car", moved(CAR, 8), 1), ("car", OTHER_CAR, 2)))
    assert [sorted(own) for own in lefts(team.editor(job))] == [[14, 200] if n == 5 else [200] for n in range(20)]


def test_deleting_one_segment_of_a_real_object_spares_the_rest(team, job):
    team.propose(job, parked())
    team.propose(job, parked(), queue=[5])
    editor = team.editor(job)
    editor.resolve(*editor.open_issues())
    editor.remove(editor.shown(10)[0][0])
    editor.save()
    team.propose(job, parked(8))
    assert lefts(team.editor(job)) == [[18]] * 5 + [[10]] + [[]] * 14


def test_a_box_that_the_person_did_not_see_is_unknown(team, job):
    team.propose(job, lambda frame: boxes(), queue=[10])
    editor = team.editor(job)
    editor.resolve(*editor.open_issues())
    editor.draw(2, team.labels["person"], PERSON, as_track=True)
    editor.save()
    checks = team.checks()
    assert (pixels_of(checks[2]), pixels_of(checks[10])) == ([PERSON], [])
    assert (checks[10].unknown * SCALE).round().tolist() == [PERSON]


def test_outlines_give_their_boxes_and_lines_are_unknown(team, job):
    editor, car = team.editor(job), team.labels["car"]
    editor.draw(3, car, [10, 20, 50, 10, 30, 60], type="polygon")
    editor.draw(3, car, [100, 50, 120, 40], type="ellipse")
    editor.draw(3, car, [150, 20, 210, 40], rotation=90)
    editor.draw(3, car, [0, 4, 240, 10, 241, 11], type="mask")
    editor.draw(3, car, [10, 200, 60, 220], type="polyline")
    editor.save()
    before = team.objects(job)
    team.propose(job, lambda frame: boxes(("car", [10, 10, 50, 60], 1)))
    check = team.checks()[3]
    assert pixels_of(check) == [[10, 10, 50, 60], [80, 40, 120, 60], [170, 0, 190, 60], [240, 10, 242, 12]]
    assert (check.unknown * SCALE).round().tolist() == [[10, 200, 60, 220]]
    assert [own for own, _ in team.editor(job).shown(3)] == before


def test_copies_and_other_models_boxes_are_neither_truth_nor_touched(team, job):
    editor = team.editor(job)
    for frame in (3, 4):
        editor.draw(frame, team.labels["person"], PERSON)
    editor.draw(8, team.labels["car"], CAR)["source"] = "auto"
    editor.save()
    before = team.objects(job)
    team.propose(job, parked(1))
    assert list(team.checks()) == [3]
    assert [own for own in team.objects(job) if "shapes" not in own] == before
    assert lefts(team.editor(job))[7:10] == [[11], [10], [11]]


def test_a_label_that_came_later_was_not_checked_for(team, job):
    team.propose(job, parked(), queue=[5])
    editor = team.editor(job)
    make = COLOUR | {"name": "make", "default_value": "none"}
    extra = {"id": team.labels["car"], "color": "#102030", "attributes": [make]}
    team.person("PATCH", f"projects/{team.id}", {"labels": [{"name": "dog", "color": "#102030"}, extra]})
    editor.resolve(*editor.open_issues())
    assert team.checks()[5].labels == {"car", "person"}
    team.propose(job, parked(8))
    assert lefts(team.editor(job))[0] == [18]


@pytest.mark.parametrize(("option", "has_reloaded", "count"), [(False, True, 1), (True, True, 20), (True, False, 1)])
def test_completing_checks_other_frames_only_if_asked_and_loaded(team, job, option, has_reloaded, count):
    team.connect(completion_checks=option).propose(job, parked(), queue=[5])
    editor = team.editor(job)
    team.propose(job, parked(8), queue=[12])
    if has_reloaded:
        editor.reload()
    for issue in editor.open_issues():
        editor.resolve(issue)
    editor.set_state("completed")
    assert len(team.checks()) == count + (has_reloaded and not option)


def test_finishing_joins_the_segments_and_keeps_every_key_frame(team, job):
    team.propose(job, parked(), queue=[5, 12, 16])
    editor = team.editor(job)
    editor.change(editor.shown(5)[0][0], 5, points=moved(CAR, 2), occluded=True)
    editor.shown(12)[0][0]["attributes"][0]["value"] = "red"
    editor.remove(editor.shown(8)[0][0])
    editor.save()
    for issue in editor.open_issues()[:2]:
        editor.resolve(issue)
    editor.set_state("completed")
    shown, checks = lefts(editor), {frame: check.fingerprint for frame, check in team.checks().items()}

    team.close(job, parked())
    after = team.editor(job)
    [track] = after.objects
    assert (lefts(after), track["attributes"][0]["value"], after.open_issues()) == (shown, "red", [])
    assert [shape["frame"] for shape in track["shapes"] if shape["occluded"]] == [5]
    assert {frame: check.fingerprint for frame, check in team.checks().items()} == checks
    assert team.work("tend", "close", "queue", "refresh") == []

    editor.change(editor.shown(14)[0][0], 14, points=moved(CAR, 5))
    editor.save()
    team.tend()
    assert lefts(team.editor(job)) == lefts(editor)
    assert len(team.objects(job)) == 2


@pytest.mark.parametrize("action", ["create", "delete"])
def test_a_join_that_is_cut_short_loses_nothing_and_is_finished_later(team, job, monkeypatch, action):
    def die():
        raise SalvError("killed")

    team.propose(job, parked(), queue=[5])
    editor = team.editor(job)
    editor.change(editor.shown(5)[0][0], 5, points=moved(CAR, 2))
    editor.save()
    editor.set_state("completed")
    before_request(monkeypatch, action, die)
    with pytest.raises(SalvError, match="killed"):
        team.close(job, parked())
    assert 12 in lefts(team.editor(job))[5]
    team.close(job, parked())
    assert (len(team.objects(job)), lefts(team.editor(job))) == (1, lefts(editor))


def test_a_join_keeps_what_shows_beside_touched_and_deleted_frames(team):
    [job] = team.project("car", "person").video(30)
    team.connect().work()
    editor = team.editor(job)
    asked = {issue["frame"] for issue in editor.open_issues()}
    touched, deleted = [n for n in range(30) if not asked & {n - 1, n, n + 1}][::3][:2]
    editor.draw(touched, team.labels["person"], [250, 170, 290, 230])
    editor.save()
    team.delete_frames(job, deleted)
    host = team.host(job)
    host.show({}, host.loop.proposer(host.survey()).propose)
    editor.reload()
    editor.change(editor.shown(deleted + 1)[0][0], deleted + 1, occluded=True)
    editor.save()
    editor.set_state("completed")

    team.work("close", "tend")
    after = team.editor(job)
    assert [sorted(own) for own in lefts(after, 30)] == [sorted(own) for own in lefts(editor, 30)]
    assert [bool(box_of(own, touched) and box_of(own, 29)) for own, _ in after.shown(0)] == [True, True]


def test_an_edited_segment_whose_end_is_deleted_gets_an_issue_until_it_is_ended(team, job):
    team.propose(job, parked(), queue=[5])
    editor = team.editor(job)
    editor.change(editor.shown(5)[0][0], 5, points=moved(CAR, 2))
    editor.save()
    team.delete_frames(job, 6)
    team.tend()
    editor.reload()
    [issue] = editor.open_issues("runs on")
    assert (issue["frame"], len(editor.shown(7))) == (7, 2)
    editor.change(editor.shown(5)[0][0], 7, outside=True, points=CAR)
    editor.save()
    team.tend()
    editor.reload()
    assert (editor.open_issues("runs on"), lefts(editor)[7:]) == ([], [[10]] * 13)


def test_a_write_that_may_still_land_is_not_sent_again(team, job, monkeypatch):
    send, held = Api.send, []

    def slow(api, method, path, query, body=None):
        if query.get("action") == "create" and not held:
            held.append(lambda: send(api, method, path, query, copy.deepcopy(body)))
            raise SalvError("timed out")
        return send(api, method, path, query, body)

    monkeypatch.setattr(Api, "send", slow)
    monkeypatch.setattr(observing, "IN_FLIGHT_S", 600)
    with pytest.raises(SalvError, match="timed out"):
        team.propose(job, parked())
    with pytest.raises(BusyError):
        team.propose(job, parked())
    held[0]()
    team.propose(job, parked(8))
    assert lefts(team.editor(job)) == [[18]] * 20


@pytest.mark.parametrize("is_crossed", [True, False])
def test_a_save_in_the_last_instant_is_noticed_even_with_webhooks_blocked(team, job, monkeypatch, is_crossed):
    team.propose(job, parked())
    editor = team.editor(job)
    editor.set_state("in progress")
    editor.change(editor.objects[0], 10, points=moved(CAR, 1))
    if is_crossed:
        before_request(monkeypatch, "update", editor.save)
    team.propose(job, parked(8))
    assert team.host().jobs[job].reading.written
    eventually(lambda: not team.host().jobs[job].reading.has_gaps)
    team.tend()
    assert len(team.editor(job).open_issues("in the very moment")) == is_crossed


def test_a_started_job_is_not_rewritten_behind_someone_who_ignores_the_queue(team, job, monkeypatch):
    team.propose(job, parked(), queue=[1, 5, 9, 13, 17])
    editor = team.editor(job)
    editor.draw(3, team.labels["person"], PERSON)
    editor.save()
    team.person("PATCH", f"projects/{team.id}", {"labels": [{"name": "truck", "color": "#102030"}]})
    assert not {"refresh", "queue"} & set(team.due())
    monkeypatch.setattr(work, "IDLE_S", 0)
    assert "refresh" in team.due()


def test_the_whole_loop_learns_a_new_class_in_one_long_job(team):
    [job] = team.project("car", "drone").video(60)
    team.connect().work()

    def truth(frame):
        return scenes.only(scenes.clip_frame(frame, 60)[1], "car", "drone")

    editor = team.editor(job)
    assert len(editor.open_issues()) == 8
    for issue in editor.open_issues()[:5]:
        team.correct(editor, issue, truth(issue["frame"]))
    assert team.work()[:2] == ["train", "queue"]
    for issue in editor.open_issues():
        team.correct(editor, issue, truth(issue["frame"]))
    drawn = [own for own in team.objects(job) if own["source"] == "manual"]
    assert len(drawn) == 8

    editor.reload()
    assert len(editor.open_issues()) == 5
    names = editor.names
    shown = [editor.boxes(frame, SCALE) for frame in range(60)]
    assert sum(scenes.agree(shown[frame], truth(frame)) for frame in range(60)) >= 57
    editor.set_state("completed")
    team.work("close")
    tracks = [own for own in team.objects(job) if "shapes" in own]
    assert sorted(names[own["label_id"]] for own in tracks) == ["car", "drone"]
    assert [own for own in team.objects(job) if "shapes" not in own] == drawn
    assert all(box_of(own, frame) for own in tracks if names[own["label_id"]] == "car" for frame in range(60))
