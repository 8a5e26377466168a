"""Which jobs get what: frame numbering, ground truth, the queue, and slips."""

import io

import numpy as np
from PIL import Image

from benchmarks.cvat_site import add_task
from salv.backend.cvat import work
from tests import scenes
from tests.cvat.team import CAR, SCALE, boxes, moved, pixels_of


def test_start_stop_and_step_put_boxes_on_the_right_frames(team):
    data = {"start_frame": 10, "stop_frame": 100, "frame_filter": "step=5", "chunk_size": 4}
    jobs = team.project("car").video(120, data, segment_size=10, overlap=2)
    team.connect().work()
    checked = 0
    for job in jobs:
        editor, own = team.editor(job), team.person("GET", f"jobs/{job}")
        for frame in range(own["start_frame"], own["stop_frame"] + 1):
            truth = scenes.only(scenes.clip_frame(10 + 5 * frame)[1], "car")
            checked += scenes.agree(editor.boxes(frame, SCALE), truth, least_iou=0.75)
    assert checked == 10 + 10 + 3


def test_a_turned_photo_gets_upright_boxes(team):
    pixels, truth = scenes.scene(1, ["car"])
    exif, file = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.fromarray(np.rot90(pixels)).save(file, "JPEG", exif=exif, quality=95)
    [job] = add_task(team.site.admin, {"Straße 1.JPG": file.getvalue()}, project_id=team.project("car").id)
    team.connect().work()
    assert scenes.agree(team.editor(job["id"]).boxes(0, SCALE), truth)


def test_ground_truth_trains_and_wins_but_is_never_written_to_or_given_away(team):
    [job] = team.project("car").video(120, {"start_frame": 10, "stop_frame": 100, "frame_filter": "step=5"})
    wish = {"task_id": team.task, "type": "ground_truth", "frame_selection_method": "manual", "frames": [2, 7]}
    truth = team.editor(team.site.admin("POST", "jobs", wish)["id"])
    truth.draw(2, team.labels["car"], [200, 150, 260, 200])
    truth.save()
    truth.set_state("completed")
    host = team.connect().host(job)
    host.show({}, host.loop.proposer(host.survey()).propose)
    editor = team.editor(job)
    assert [box[1] < 50 for _, box in editor.shown(2)] == [True]
    editor.draw(7, team.labels["car"], moved(CAR, 100, 100))
    editor.save()

    assert {n: pixels_of(check) for n, check in team.checks().items()} == {2: [[200, 150, 260, 200]], 7: []}
    assert team.due() == ["train"]
    assert (len(team.objects(truth.job)), team.editor(truth.job).issues) == (1, [])


def test_every_job_that_someone_works_on_has_a_few_issues(team):
    jobs = team.project().images(48, segment_size=12)
    team.connect().work()

    def queued():
        return [len(team.editor(job).open_issues()) for job in jobs]

    assert queued() == [8, 0, 0, 0]
    assert all(len(team.objects(job)) == 12 for job in jobs)
    team.person("PATCH", f"jobs/{jobs[1]}", {"assignee": team.person("GET", "users/self")["id"]})
    team.editor(jobs[3]).set_state("in progress")
    team.work()
    assert queued() == [8, 8, 0, 8]
    for job, first in zip(jobs, range(0, 48, 12), strict=True):
        assert all(first <= issue["frame"] < first + 12 for issue in team.editor(job).open_issues())


def test_a_deleted_issue_is_a_skip_and_a_deleted_frame_loses_its_issue(team):
    [job] = team.project().images(3)
    team.connect().work()
    issues = {issue["frame"]: issue for issue in team.editor(job).open_issues()}
    team.person("DELETE", f"issues/{issues[0]['id']}")
    team.delete_frames(job, 1)
    team.work()
    assert [issue["frame"] for issue in team.editor(job).open_issues()] == [2]
    assert team.checks() == {}


def test_a_long_job_is_cut_only_where_frames_are_queued(team, monkeypatch):
    monkeypatch.setattr("salv.backend.cvat.host.SHORT_FRAMES", 10)
    [job] = team.project("car").video(40)
    assert team.connect().work() == ["queue", "refresh"]
    before = team.editor(job)
    free = next(frame for frame in range(20, 40) if frame not in {issue["frame"] for issue in before.issues})
    team.propose(job, lambda frame: boxes(("car", moved(CAR, 100, 100), 1)), queue=[free])
    after = team.editor(job)
    assert [box for _, box in after.shown(free)] == [moved(CAR, 100, 100)]
    for frame in set(range(40)) - {free}:
        assert np.allclose([box for _, box in after.shown(frame)], [box for _, box in before.shown(frame)], atol=0.02)
    assert work.is_rewritten_with_queue(team.host().jobs[job]) is False


def test_existing_annotations_train_the_first_model_and_slips_become_issues(team, backbone):
    [job] = team.project("car", "drone").images(14, labels=("car", "drone"))
    editor = team.editor(job)

    def annotate(frame, swapped=False):
        for xyxyn, label, _ in scenes.scene(frame, ["car", "drone"])[1].rows():
            editor.draw(frame, team.labels["car" if swapped else label], (xyxyn * SCALE).tolist())

    for frame in range(11):
        annotate(frame, swapped=frame == 4)
    editor.save()
    before = team.objects(job)
    assert team.connect().work()[0] == "train"
    editor.reload()
    assert editor.objects[: len(before)] == before
    assert {own["label_id"] for own, _ in editor.shown(13)} == set(team.labels.values())
    [slip] = editor.open_issues("This car looks like drone")
    assert slip["frame"] == 4
    assert f"/tasks/{team.task}/jobs/{job}?frame=4" in team.salv("status", "--project", team.id)

    [asked] = [issue for issue in editor.open_issues() if issue["frame"] == 12]
    for own, _ in editor.shown(12):
        editor.remove(own)
    annotate(12, swapped=True)
    editor.save()
    editor.resolve(asked)
    editor.resolve(slip)
    assert "train" not in team.work()
    editor.reload()
    [doubt] = editor.open_issues("This car looks like drone")
    assert doubt["frame"] == 12
    assert [slip.link[-2:] for slip in team.host().loop.slips.listed()] == ["12"]

    editor.relabel(
        next(own for own, box in editor.shown(12) if abs(box[0] - doubt["position"][0]) < 1), team.labels["drone"]
    )
    editor.save()
    team.work("notes")
    assert team.editor(job).open_issues("looks like") == []
