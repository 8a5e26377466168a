"""Ten public reports from people who auto-annotate in CVAT, by their numbers in cvat-ai/cvat."""

import pytest

from benchmarks.cvat_editor import box_of
from tests import scenes
from tests.cvat.team import CAR, OTHER_CAR, PERSON, SCALE, boxes, key_frames, moved, pixels_of

ACTION = {"name": "action", "mutable": True, "input_type": "select", "values": ["walk", "run"], "default_value": "walk"}


def test_7609_a_second_run_doubles_nothing(team):
    [job] = team.project().images(3)
    team.connect().work()
    first, changed_at = team.objects(job), team.person("GET", f"jobs/{job}")["updated_date"]
    assert [shape["frame"] for shape in first] == [0, 1, 2]

    assert team.connect().work() == []
    host = team.host(job)
    host.show({}, host.loop.proposer(host.survey()).propose)
    assert team.objects(job) == first
    assert team.person("GET", f"jobs/{job}")["updated_date"] == changed_at


def test_10933_a_new_model_replaces_only_untouched_boxes(team):
    [job] = team.project().images(3)
    team.connect().propose(job, lambda frame: boxes(("car", CAR)) if frame < 2 else boxes())
    editor = team.editor(job)
    editor.change(editor.shown(1)[0][0], 1, points=moved(CAR, 5))
    editor.draw(2, team.labels["person"], PERSON)
    editor.save()
    _, *peoples = team.objects(job)

    team.propose(job, lambda frame: boxes())
    assert team.objects(job) == peoples
    assert len(peoples) == 2


def test_9172_a_relabelled_box_is_the_persons_though_its_source_says_auto(team):
    [job] = team.project().images(2)
    team.connect().propose(job, lambda frame: boxes(("car", CAR)))
    editor = team.editor(job)
    editor.relabel(editor.shown(0)[0][0], team.labels["person"])
    editor.save()
    [(relabelled, _)] = team.editor(job).shown(0)
    assert relabelled["source"] == "auto"

    team.propose(job, lambda frame: boxes(("car", moved(CAR, 9))))
    assert team.editor(job).shown(0) == [(relabelled, CAR)]
    assert team.editor(job).shown(1)[0][1] == moved(CAR, 9)
    assert {frame: check.boxes.labels.tolist() for frame, check in team.checks().items()} == {0: ["person"]}


def test_349_steady_movement_takes_two_key_frames_and_an_end(team):
    [job] = team.project().video(120)
    team.connect().propose(job, lambda frame: boxes(("car", moved(CAR, 2 * frame), 1)) if frame < 100 else boxes())
    [track] = team.objects(job)
    assert key_frames(track) == [(0, False), (99, False), (100, True)]
    assert box_of(track, 50) == pytest.approx(moved(CAR, 100), abs=0.01)


def test_9502_video_gets_one_track_an_object_and_an_attribute_set_once_carries_forward(team):
    team.project("car", {"name": "person", "type": "rectangle", "attributes": [ACTION]})
    [job] = team.video(30)
    team.connect().work()
    editor = team.editor(job)
    for frame in range(30):
        shown = editor.boxes(frame, SCALE)
        assert scenes.agree(shown, scenes.only(scenes.clip_frame(frame, 30)[1], "car", "person"))
    [walker] = [own for own, _ in editor.shown(0) if own["label_id"] == team.labels["person"]]
    walker["shapes"][0]["attributes"][0]["value"] = "run"
    editor.save()
    editor.set_state("completed")

    team.work("close")
    tracks = {track["label_id"]: track for track in team.objects(job)}
    assert len(team.objects(job)) == len(tracks) == 2
    assert all(box_of(track, frame) for track in tracks.values() for frame in range(30))
    assert {shape["attributes"][0]["value"] for shape in tracks[team.labels["person"]]["shapes"]} == {"run"}


def test_901_each_job_gets_its_own_ended_tracks_and_overlaps_count_once(team):
    jobs = team.project().video(120, segment_size=50, overlap=5)
    team.connect()
    for job in jobs:
        team.propose(job, lambda frame: boxes(("car", CAR, 1)) if 40 <= frame <= 60 else boxes())
    found = [[key_frames(track) for track in team.objects(job)] for job in jobs]
    assert found == [[[(40, False), (49, False)]], [[(45, False), (60, False), (61, True)]], []]

    for job in jobs[:2]:
        editor = team.editor(job)
        editor.change(editor.objects[0], 47, points=moved(CAR, 3))
        editor.save()
    assert [(frame.number, len(check.boxes)) for frame, check in team.host().survey().checks.items()] == [(47, 1)]


def test_9468_no_key_frame_lies_on_a_deleted_frame_and_phantoms_do_not_train(team):
    [job] = team.project().video(10)
    team.delete_frames(job, 3)
    team.connect().propose(job, lambda frame: boxes(("car", CAR, 1)) if frame < 3 else boxes())
    assert [key_frames(track) for track in team.objects(job)] == [[(0, False), (2, False), (4, True)]]
    team.delete_frames(job, 3, 4)
    team.tend()
    assert [key_frames(track) for track in team.objects(job)] == [[(0, False), (2, False), (5, True)]]

    editor = team.editor(job)
    editor.change(editor.draw(0, team.labels["person"], PERSON, as_track=True), 1, outside=True)
    editor.save()
    team.delete_frames(job, 1, 3, 4)
    team.propose(job, lambda frame: boxes(), queue=[7])
    editor.reload()
    assert [box for _, box in editor.shown(7)] == [PERSON]
    editor.resolve(*editor.open_issues())
    assert pixels_of(team.checks()[7]) == []
    assert (team.checks()[7].unknown * SCALE).round().tolist() == [PERSON]


def test_8222_deleted_frames_are_not_predicted_queued_or_trained_on(team):
    [job] = team.project().images(4)
    editor = team.editor(job)
    editor.draw(1, team.labels["car"], OTHER_CAR)
    editor.save()
    team.delete_frames(job, 1)
    team.connect().work()

    editor.reload()
    assert sorted(issue["frame"] for issue in editor.open_issues()) == [0, 2, 3]
    assert [box for _, box in editor.shown(1)] == [OTHER_CAR]
    for frame in (0, 2, 3):
        assert scenes.agree(editor.boxes(frame, SCALE), scenes.scene(frame, ["car"])[1])
    assert team.checks() == {}


def test_10493_a_resolved_empty_frame_is_background_and_an_unopened_one_is_unknown(team):
    [job] = team.project().images(2, labels=())
    team.connect().work()
    editor = team.editor(job)
    editor.resolve(next(issue for issue in editor.open_issues() if issue["frame"] == 0))
    [(frame, check)] = team.checks().items()
    assert (frame, len(check.boxes), len(check.unknown), check.labels) == (0, 0, 0, {"car", "person"})


def test_6760_a_webhook_that_never_arrives_is_explained_and_polling_goes_on(team, fake, monkeypatch):
    """A real server fails with 502 here, or with 407 if it has smokescreen."""
    if fake:
        monkeypatch.setattr(fake, "blocks_webhooks", True)
    [job] = team.project().images(2)
    output = team.salv("connect", "cvat", "--project", team.id, "--url", team.url)
    assert all(words in output for words in ("SMOKESCREEN_OPTS=--allow-address", "172.17.0.1", "works without it"))

    team.connect().work()
    editor = team.editor(job)
    editor.resolve(editor.open_issues()[0])
    assert len(team.checks()) == 1
