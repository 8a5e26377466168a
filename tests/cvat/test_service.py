"""Turns, backups, leaving someone out, mining as a job, and the connections that a round opens."""

import os
import re
import shutil
import signal
import subprocess
import zipfile

import httpx
import psutil
import pytest

from deploy.servers import SALV, Server
from salv.backend.controls import Controls
from salv.backend.hosts import do_work
from salv.backend.mine.order import Order
from salv.backend.status.report import full_report
from tests import scenes
from tests.cvat.team import CAR, PERSON, boxes, moved
from tests.cvat.test_commands import service
from tests.cvat.test_mining import THINGS
from tests.footage import film
from tests.support import environment, eventually


def check_frames(team, job, count, labels=("car",)):
    editor = eventually(lambda: (own := team.editor(job)).open_issues()[count - 1 :] and own)
    for issue in editor.open_issues()[:count]:
        team.correct(editor, issue, scenes.scene(issue["frame"], list(labels))[1])


def test_long_work_gives_way_after_its_turn_and_is_due_again(team):
    jobs = team.project("car").images(4, segment_size=1)
    team.connect().work("queue")

    def written():
        return sum(bool(team.objects(job)) for job in jobs)

    assert written() == 1
    assert do_work(team.context, "refresh", team.stored, turn_s=0)
    assert written() == 2, "a turn does one piece at least"
    team.work("refresh")
    assert written() == 4


def test_an_assignees_work_can_be_left_out_and_taken_back_in(team):
    [job] = team.project("car").images(12)
    me = team.person("GET", "users/self")
    team.person("PATCH", f"jobs/{job}", {"assignee": me["id"]})
    team.connect().work()
    check_frames(team, job, 2)
    checked, store = team.checks().keys(), team.context.store
    controls = Controls(team.settings["SALV_HOME"], store, store.project(team.stored))
    controls.leave_out(me["username"], True)
    assert (team.checks(), len(team.host().survey().passed)) == ({}, 2)
    [row] = full_report(team.context, store.project(team.stored))["proposals"]["by_annotator"]
    assert (row["name"], row["left_out"], row["frames"], row["accepted"]) == (me["username"], True, 2, 2)
    controls.leave_out(me["username"], False)
    assert team.checks().keys() == checked


def test_boxes_that_salv_wrote_after_a_backup_do_not_pass_for_a_persons(team, tmp_path):
    [job] = team.project().video()
    team.connect().propose(job, lambda number: boxes(("car", moved(CAR, number), 1)))
    editor = team.editor(job)
    editor.draw(3, team.labels["person"], PERSON)
    editor.save()
    assert team.checks().keys() == {3}
    team.salv("backup", tmp_path / "backup.zip")
    team.propose(job, lambda number: boxes(("car", moved(CAR, number, 9 * (number % 7 == 0) + 4), 1)), queue=[20])

    assert "--replace" in team.salv("restore", tmp_path / "backup.zip", succeeds=False)
    team.salv("restore", tmp_path / "backup.zip", "--replace")
    assert len(team.host().jobs[job].reading.asked) == 1, "the newer ledger stays"

    team.use(SALV_HOME=tmp_path / "new machine")
    team.salv("restore", tmp_path / "backup.zip")
    assert {number: check.boxes.labels.tolist() for number, check in team.checks().items()} == {3: ["person"]}


def test_a_file_that_is_no_backup_changes_nothing(team, tmp_path):
    assert "has no projects" in team.salv("backup", tmp_path / "backup.zip", succeeds=False)
    team.project().video()
    team.connect().salv("backup", whole := tmp_path / "backup.zip")
    assert "exists already" in team.salv("backup", whole, succeeds=False)
    (tmp_path / "cut.zip").write_bytes(whole.read_bytes()[:-50])
    assert "Nothing was changed" in team.salv("restore", tmp_path / "cut.zip", succeeds=False)
    with zipfile.ZipFile(whole, "a") as archive:
        archive.writestr("../../escaped", "")
    team.salv("restore", whole, "--replace")
    assert not list(tmp_path.rglob("escaped"))


def test_the_service_finishes_mining_that_it_was_killed_in(team, tmp_path):
    team.project("car", "drone").images(1)
    team.connect()
    words = [film(tmp_path / "1.mp4", 16, *THINGS), "--out", tmp_path / "out", "--project", team.id, "--background"]
    assert "start `salv serve`" in team.salv("mine", *words)
    assert "being mined already" in team.salv("mine", *words, succeeds=False)
    store = team.context.store
    with service(team) as server:
        eventually(lambda: (row := store.activities(team.stored).get("mine")) and row.stage)
        server.process.kill()
    assert Order.of(store.project(team.stored)).is_open
    with service(team):
        eventually(lambda: not Order.of(store.project(team.stored)).is_open)
    assert "Frames added to the project" in team.salv("status")
    assert len(team.person.all("tasks", project_id=team.id)) == 2
    assert "not being mined" in team.salv("mine", "--stop", "--project", team.id)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, which sees the libraries' own C code too")
def test_a_whole_round_opens_no_connection_but_to_the_host(team, tmp_path, resnet):
    """With a home folder that has never opted out of anything, and none of the switches that silence telemetry."""
    [job] = team.project("car", "drone").images(12, labels=("car", "drone"))
    team.connect()
    (team.settings["SALV_HOME"] / "compiled").unlink()
    quiet = re.compile(
        r"CI$|GITHUB_|JENKINS|TF_BUILD|PYTEST|HF_|YOLO_|ULTRALYTICS|OPENVINO|DO_NOT|XDG_|.*_proxy$", re.I
    )
    settings = {name: value for name, value in environment(**team.settings).items() if not quiet.match(name)}
    settings |= {"HOME": str(tmp_path), "SALV_CLASSIFIER_WEIGHTS": str(resnet)}

    def traced(name, *words):
        calls = "trace=connect,sendto,sendmsg,sendmmsg"
        return ["strace", "-f", "-qq", "--seccomp-bpf", "-e", calls, "-o", tmp_path / name, SALV, *map(str, words)]

    server = Server(traced("serve.calls", "serve", "--port", team.port), team.port, settings, tmp_path / "log")
    try:
        server.wait_until_healthy()
        check_frames(team, job, 5, ("car", "drone"))
        status = f"{team.url}/api/projects/cvat/{team.id}"
        eventually(lambda: httpx.get(status, trust_env=False).json()["classifier"])
        export = traced("export.calls", "export", "--project", team.id, "--out", tmp_path / "out")
        subprocess.run(export, env=settings, check=True, capture_output=True)
    finally:
        for child in psutil.Process(server.process.pid).children():
            os.kill(child.pid, signal.SIGTERM)
        server.process.wait(20)
    calls = "".join(path.read_text() for path in tmp_path.glob("*.calls"))
    reached = set(re.findall(r'sin6?_port=htons\((\d+)\).*?"([^"]+)"', calls))
    assert reached == {(str(httpx.URL(team.site.url).port), "127.0.0.1")}
