import signal
import time

import psutil
import torch
from sqlalchemy import select

from salv.backend.store.tables import CheckRow
from salv.core.boxes import Boxes
from salv.core.images import encode_jpeg
from salv.detectors.checkpoints import open_checkpoint, save_checkpoint
from tests import scenes
from tests.label_studio.studio import boxes_of, config_of, regions_of
from tests.support import eventually

LABELS = ["car", "drone"]


def with_images(project, count):
    drawn = [scenes.scene(seed, LABELS) for seed in range(count)]
    return list(zip(project.upload(*(encode_jpeg(p) for p, _ in drawn)), (boxes for _, boxes in drawn), strict=True))


def trainers(backend):
    return psutil.Process(backend.server.process.pid).children()


def test_existing_annotations_train_the_first_model_of_their_project_only(new_project):
    project, other = new_project(*LABELS), new_project(*LABELS)
    tasks, [(other_task, _)] = with_images(project, 8), with_images(other, 1)
    for task, boxes in tasks[:6]:
        project.submit(task, boxes)
    other.connect()
    project.connect()
    project.wait_for(model=1, trained_on=6)
    assert scenes.agree(project.live_boxes(tasks[7][0]), tasks[7][1])
    assert other.live_boxes(other_task).labels.tolist() == ["car"]


def test_a_round_and_a_burst_of_requests_make_one_model_while_the_service_answers(new_project, backend):
    """Also label-studio-ml-backend issue 164: Label Studio marks a backend that misses its deadlines."""
    project = new_project(*LABELS)
    tasks = with_images(project, 8)
    project.connect()
    project.wait_for_queue()
    versions = [project.version()]
    for task, boxes in tasks[:5]:
        project.submit(task, boxes)
    eventually(lambda: trainers(backend))
    for _ in range(5):
        project.start_training()
    while trainers(backend):
        model = project.model()
        assert model["state"] == "CO"
        versions.append(model["model_version"])
        assert project.next_task()["predictions"]
    project.wait_for(model=1, running=[])
    project.wait_for_queue()
    versions.append(project.version())
    assert versions == sorted(versions)
    assert len(set(versions)) == 2
    # The table shows a task's newest ranking prediction.
    for task, boxes in tasks[5:]:
        assert scenes.agree(
            boxes_of([p for p in project.predictions(task) if p["model_version"] == "SALV"][-1]["result"]), boxes
        )
    time.sleep(3)
    assert (project.status()["model"], trainers(backend)) == (1, [])


def test_what_counts_as_checked(new_project, admin, colleague, backend):
    project = new_project(*LABELS)
    (first, boxes), (second, _), (third, _), (fourth, _) = with_images(project, 4)
    car, drone = scenes.only(boxes, "car"), scenes.only(boxes, "drone")
    project.connect()
    project.wait_for_queue()

    def settles_on(*expected):
        eventually(lambda: sorted(sorted(c.boxes.labels) for c in project.checks().values()) == list(expected), 40)

    project.submit(second, boxes, was_cancelled=True)
    accept = {"selectedItems": {"all": False, "included": [fourth]}, "model_version": "SALV"}
    admin("POST", f"/api/dm/actions?id=predictions_to_annotations&project={project.id}", accept)
    assert admin("GET", f"/api/tasks/{fourth}/")["annotations"]
    mine = project.submit(first, car, lead_time=0.25)
    settles_on(["car"])
    with backend.store.begin() as session:
        row = session.get(CheckRow, (project.stored().id, first))
        assert (row.author, row.seconds, row.proposed_by, row.proposed["labels"]) == ("1", 0.25, 0, ["car"])

    theirs = project.submit(first, drone, colleague)
    settles_on(["drone"])
    admin("PATCH", f"/api/annotations/{mine}/", {"ground_truth": True, "result": regions_of(boxes)})
    colleague("PATCH", f"/api/annotations/{theirs}/", {"result": regions_of(drone)})
    settles_on(["car", "drone"])
    admin("DELETE", f"/api/annotations/{mine}/")
    settles_on(["drone"])
    project.submit(third, Boxes.of())
    settles_on([], ["drone"])

    [webhook] = admin("GET", f"/api/webhooks/?project={project.id}")
    admin("DELETE", f"/api/webhooks/{webhook['id']}/")
    admin("DELETE", f"/api/tasks/{first}/")
    everything = {"selectedItems": {"all": True, "excluded": []}}
    admin("POST", f"/api/dm/actions?id=delete_tasks_annotations&project={project.id}", everything)
    project.submit(second, car)
    settles_on(["car"])
    with backend.store.begin() as session:
        assert session.scalars(select(CheckRow.task_id).filter_by(project_id=project.stored().id)).all() == [second]


def test_frames_are_checked_only_for_the_labels_of_their_day(new_project, admin):
    project = new_project("car", "person")
    (early, boxes), (late, _), (later, _) = with_images(project, 3)
    project.connect()
    project.wait_for_queue()
    old = project.submit(early, scenes.only(boxes, "car"))
    eventually(project.checks)
    before = project.version()
    admin("PATCH", project.path, {"label_config": config_of("car", "person", "drone")})
    assert project.version() > before
    eventually(lambda: "drone" in project.stored().config)
    time.sleep(1.5)
    project.submit(late, Boxes.of())
    # This one's editor was open before the label came.
    project.submit(later, Boxes.of(), lead_time=600)
    admin("PATCH", f"/api/annotations/{old}/", {"result": regions_of(scenes.only(boxes, "car"))})
    eventually(lambda: len(project.checks()) == 3)
    assert sorted("drone" in check.labels for check in project.checks().values()) == [False, False, True]

    admin("PATCH", project.path, {"label_config": config_of("car", "auto", "person", "drone")})
    admin(
        "PATCH",
        f"/api/annotations/{old}/",
        {"result": regions_of(scenes.renamed(scenes.only(boxes, "car"), car="auto"))},
    )
    eventually(lambda: any("auto" in check.boxes.labels for check in project.checks().values()))
    assert [len(check.boxes) for check in project.checks().values() if "auto" in check.labels] == [1]


def test_a_killed_service_finishes_its_training_and_catches_up(new_project, backend):
    project = new_project(*LABELS)
    tasks = with_images(project, 4)
    project.connect()
    project.submit(*tasks[0])
    project.start_training()
    [trainer] = eventually(lambda: trainers(backend))
    backend.server.process.send_signal(signal.SIGKILL)
    backend.server.process.wait()
    eventually(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE, 20)
    project.submit(*tasks[1])
    assert "FAILED backend" in project.salv("doctor", succeeds=False)
    backend.start()
    project.wait_for(model=1, trained_on=2, problems={})


def test_other_weights_mean_another_version_and_other_boxes(new_project, backend, weights, tmp_path):
    """label-studio issue 6933."""
    project = new_project("car")
    [(task, _)] = with_images(project, 1)
    project.connect()
    assert len(project.live_boxes(task)) == 1
    versions = [project.version()]
    blind = open_checkpoint(weights)
    with torch.no_grad():
        blind.model[-1].cv3[0][-1].bias -= 100
    save_checkpoint(blind, tmp_path / "blind.pt")
    for path, count in [(tmp_path / "blind.pt", 0), (weights, 1)]:
        backend.server.stop()
        backend.settings["SALV_WEIGHTS"] = path
        backend.start()
        assert len(project.live_boxes(task)) == count
        versions.append(project.version())
    assert versions[0] < versions[1] < versions[2]
