"""Mined frames go straight into a project, which teaches the next run."""

import numpy as np

from salv.workflows.mining.collection import Collection
from tests import scenes
from tests.footage import RATE, crossing, film, frame_at
from tests.label_studio.studio import boxes_of


def parked(now):
    return [("car", 130, 90, 50, 40), ("car", 20, 2, 50, 40)]


def test_frames_arrive_once_with_their_reasons_and_the_project_learns_from_them(new_project, tmp_path):
    project, out = new_project("car", "drone"), tmp_path / "out"
    things = [crossing("drone", 1, 170), crossing("drone", 9, 140, (24, 24)), parked]
    video = film(tmp_path / "ñ 1.mp4", 16, *things)
    assert "added to the project" in project.salv("mine", video, "--out", out, "--ignore", "0,0,100%,45")
    # As after a crash between making the tasks and recording that.
    collection = Collection(out)
    for find in collection.record.finds:
        find.sent = False
    collection.save()
    assert "added" not in project.salv("mine", video, "--out", out)
    large, small = sorted(project.tasks(), key=lambda task: task["data"]["frame"])
    assert large["data"]["video"] == "ñ 1.mp4" and "missed" in large["data"]["why"]
    in_view = scenes.only(frame_at(0, things)[1], "car")[:1]
    [prediction] = project.predictions(large["id"])
    assert scenes.agree(boxes_of(prediction["result"]), in_view)

    project.connect()
    truth = frame_at(large["data"]["frame"] / RATE, things)[1]
    project.submit(large["id"], truth[np.array([True, True, False])])
    project.admin("POST", f"/api/tasks/{small['id']}/annotations/", {"result": [], "was_cancelled": True})
    later = film(tmp_path / "2.mp4", 8, crossing("drone", 1, 200, (24, 24)), parked)
    output = project.salv("mine", later, "--out", out)
    assert "is current. Checked frames: 1" in output and "New frames: 0" in output
    assert scenes.agree(scenes.only(project.live_boxes(small["id"]), "car"), in_view), "the service honours the zone"
