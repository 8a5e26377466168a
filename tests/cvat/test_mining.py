"""Mined frames become a task of a CVAT project."""

from salv.backend.cvat.uploading import UNFINISHED
from salv.workflows.mining.collection import Collection
from tests.footage import crossing, film

THINGS = [
    crossing("drone", 1, 170),
    crossing("drone", 9, 140, (24, 24)),
    lambda now: [("car", 130, 90, 50, 40), ("car", 20, 2, 50, 40)],
]


def mine(team, tmp_path, *words):
    return team.salv("mine", *words, "--out", tmp_path / "out", "--project", team.id, "--ignore", "0,0,100%,45")


def test_an_unconnected_project_gets_frames_boxes_and_reasons_once(team, tmp_path):
    team.project("car", "drone")
    assert "added to the project" in mine(team, tmp_path, film(tmp_path / "ñ 1.mp4", 16, *THINGS))
    [task] = team.person.all("tasks", project_id=team.id)
    # As after a crash in the middle of the upload.
    team.site.admin("PATCH", f"tasks/{task['id']}", {"name": UNFINISHED})
    collection = Collection(tmp_path / "out")
    for find in collection.record.finds:
        find.sent = False
    collection.save()
    assert "added" in mine(team, tmp_path) and "added" not in mine(team, tmp_path)
    [job] = team.person.all("jobs", project_id=team.id)
    editor = team.editor(job["id"])
    assert [[own["source"] for own, _ in editor.shown(frame)] for frame in (0, 1)] == [["auto"], ["auto"]]
    assert ["missed" in own["message"] for own in team.person.all("comments", job_id=job["id"])] == [True, True]

    team.delete_frames(job["id"], 1)
    assert "New frames: 0" in mine(team, tmp_path, film(tmp_path / "2.mp4", 8, crossing("drone", 1, 200, (24, 24))))


def test_in_a_connected_project_the_service_proposes_outside_the_zones(team, tmp_path):
    team.project("car", "drone").connect()
    mine(team, tmp_path, film(tmp_path / "1.mp4", 16, *THINGS))
    team.work()
    [job] = team.person.all("jobs", project_id=team.id)
    for frame in (0, 1):
        [(_, box)] = team.editor(job["id"]).shown(frame)
        assert abs(box[0] - 130) < 10
