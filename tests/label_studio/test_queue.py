import subprocess
from concurrent.futures import ThreadPoolExecutor

from deploy.servers import SALV
from salv.backend.context import Context
from salv.backend.label_studio import ordering
from salv.backend.label_studio.connection import plan_connect
from salv.backend.settings import load_settings
from salv.core.boxes import Boxes
from salv.core.images import decode_image
from tests import scenes
from tests.label_studio.studio import boxes_of
from tests.support import environment, eventually

MAX_DIAL = [0, 119, 59, 89, 29, 44, 74, 104]


def frames_of(tasks):
    return [task["data"]["frame"] for task in tasks]


def test_several_people_get_every_frame_once_and_the_best_first(new_project, clip, admin, colleague):
    project = new_project("car")
    project.connect()
    project.salv("import", clip)
    assert 20 < len(project.tasks()) < 60
    assert "0 checked" in project.salv("status")

    served = []
    for _ in range(4):
        held = [(person, project.next_task(person)) for person in (admin, colleague)]
        for person, task in held:
            frame = task["data"]["frame"]
            served.append(frame)
            [prediction] = task["predictions"]
            assert scenes.agree(boxes_of(prediction["result"]), scenes.only(scenes.clip_frame(frame)[1], "car"))
            project.submit(task["id"], Boxes.of(), person)
    assert served == MAX_DIAL
    shown = decode_image(admin.client.get(task["data"]["image"]).content, "frame")
    assert abs(shown.astype(int) - scenes.clip_frame(frame)[0]).mean() < 2

    def work(person):
        # `next_task` fails the test if Label Studio answers "no tasks".
        for _ in range(56):
            task = project.next_task(person)
            served.append(task["data"]["frame"])
            project.submit(task["id"], Boxes.of(), person)

    work(admin)
    work(colleague)
    assert sorted(served) == sorted(frames_of(project.tasks())) == list(range(120))


def test_audits_reach_the_annotator_and_the_project_ends_with_an_estimate_and_an_export(new_project, clip, tmp_path):
    project = new_project("car")
    project.connect()
    project.salv("import", clip)

    def check(count):
        for _ in range(count):
            task = project.next_task()
            project.submit(task["id"], scenes.only(scenes.clip_frame(task["data"]["frame"])[1], "car"))

    check(1)
    project.salv("import", clip)
    assert "No estimate yet" in project.salv("status")
    check(4)
    project.wait_for(model=1)
    quality = eventually(lambda: (found := project.status()["quality"])["audited"] == 1 and found)
    assert 0 < quality["low"] < quality["f1"] < quality["high"] <= 1
    assert "from 1 audited frames" in project.salv("status")

    project.salv("export", "--out", tmp_path / "out", "--every", 10)
    entries = scenes.read_export(tmp_path / "out")
    assert sum(entry["status"] == "checked" for entry in entries) == 5
    assert {entry["source"] for entry in entries} == {clip.name}
    assert all(scenes.agree(e["found"], scenes.only(scenes.clip_frame(e["frame"])[1], "car")) for e in entries)


def test_a_corrected_class_reaches_the_annotator_along_its_track(new_project, clip):
    project = new_project("car", "truck")
    project.connect()
    project.salv("import", clip)
    first, before = project.next_task(), project.version()
    project.submit(first["id"], scenes.renamed(scenes.only(scenes.clip_frame(0)[1], "car"), car="truck"))
    # One check completes no round, so the detector still says "car". An import renews the queue.
    project.salv("import", clip)
    [prediction] = project.next_task()["predictions"]
    assert (boxes_of(prediction["result"]).labels.tolist(), project.status()["model"]) == (["truck"], 0)
    assert prediction["model_version"] > before


def test_a_skipped_or_deleted_frame_is_not_asked_for_again(new_project, clip, admin):
    project = new_project("car")
    project.connect()
    project.salv("import", clip)
    ids = {task["data"]["frame"]: task["id"] for task in project.tasks()}
    project.submit(ids[0], scenes.only(scenes.clip_frame(0)[1], "car"), was_cancelled=True)
    admin("DELETE", f"/api/tasks/{ids[119]}/")
    project.salv("import", clip)
    assert 119 not in frames_of(project.tasks())
    assert project.next_task()["data"]["frame"] == 59
    assert project.checks() == {}


def test_an_import_that_was_killed_ends_without_duplicates(new_project, clip, backend, tmp_path):
    project = new_project("car")
    # With a home that no service uses, the command does the work itself.
    alone = {"SALV_HOME": tmp_path}
    command = [SALV, "import", clip, "--project", str(project.id), "--all-frames"]
    with subprocess.Popen(command, env=environment(**backend.settings | alone), stderr=subprocess.DEVNULL) as importing:
        eventually(project.tasks)
        importing.kill()
    assert len(project.tasks()) < 120
    with ThreadPoolExecutor() as pool:
        reports = list(pool.map(lambda _: project.salv("import", clip, "--all-frames", **alone), range(2)))
    assert all("120 frames, 120 of them tasks" in report for report in reports)
    assert sorted(frames_of(project.tasks())) == list(range(120))


def test_importing_again_after_the_store_was_lost_adopts_the_tasks(new_project, clip, tmp_path):
    project = new_project("car")
    project.salv("import", clip, SALV_HOME=tmp_path)
    frames = sorted(frames_of(project.tasks()))
    project.connect()
    project.wait_for_queue()
    project.salv("import", clip)
    assert sorted(frames_of(project.tasks())) == frames


def test_a_bad_video_stops_the_import_before_anything_changes(new_project, clip, tmp_path):
    project = new_project("car")
    (tmp_path / "bad.mp4").write_text("not a video")
    assert "bad.mp4" in project.salv("import", clip, tmp_path / "bad.mp4", succeeds=False)
    assert project.status()["clips"] == 0


def test_the_score_column_is_filled_and_sorts_in_the_served_order(new_project, image_server):
    """label-studio issue 5871."""
    project = new_project("car")
    project.add(*(f"http://{image_server}/{seed}.jpg" for seed in range(8)))
    project.connect()
    project.wait_for_queue()
    by_score = [task["id"] for task in sorted(project.tasks(fields="all"), key=lambda task: task["predictions_score"])]
    served = []
    for _ in range(8):
        served.append(project.next_task()["id"])
        project.submit(served[-1], Boxes.of())
    assert served == by_score != sorted(served)


def test_a_server_that_ignores_the_order_gets_a_sorted_view(new_project, clip, backend, admin, monkeypatch):
    project = new_project("car")
    monkeypatch.setattr(ordering, "SAMPLING", "Sequential sampling")
    settings = load_settings(**{name.removeprefix("SALV_").lower(): str(v) for name, v in backend.settings.items()})
    said = []
    for change in plan_connect(Context(settings), project.id, backend.url, "max-dial", dry_run=False):
        change.apply()
        said.append(change.description)
    assert "Label Tasks As Displayed" in said[-1]
    project.salv("import", clip)
    [view] = admin("GET", f"/api/dm/views/?project={project.id}")
    assert frames_of(project.tasks(view=view["id"]))[:8] == MAX_DIAL

    [task] = [task for task in project.tasks() if task["data"]["frame"] == 29]
    project.submit(task["id"], Boxes.of())
    project.salv("import", clip)
    assert frames_of(project.tasks(view=view["id"]))[:3] == [119, 74, 0]
    assert "SALV queue" in project.salv("status")
    assert not any("temporary" in other["title"] for other in admin("GET", "/api/projects/?page_size=100")["results"])
