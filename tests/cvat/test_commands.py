"""The commands and the running service."""

import base64
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import httpx
import pytest
import yaml
from PIL import Image

from benchmarks.cvat_site import add_task
from deploy.nuclio import main as nuclio
from deploy.servers import SALV, start_salv
from salv.backend.cvat import function
from salv.core.images import encode_jpeg
from tests import scenes
from tests.cvat.team import CAR, boxes, moved
from tests.support import ROOT, environment, eventually


@contextmanager
def service(team, **settings):
    server = start_salv(team.port, environment(**team.settings, **settings), team.settings["SALV_HOME"].parent / "log")
    try:
        server.wait_until_healthy()
        yield server
    finally:
        server.stop()
    assert "Traceback" not in server.log.read_text(), server.log.read_text()


def webhooks(team):
    return [own for own in team.site.admin.all("webhooks") if own["target_url"].startswith(team.url)]


def test_the_service_follows_signed_events_and_retrains(team):
    [job] = team.project("car", "drone").images(16, labels=("car", "drone"))
    connect = ["connect", "cvat", "--project", team.id, "--url", team.url]
    with service(team, SALV_PASSWORD="open sesame"):
        assert "nothing was changed" in team.salv(*connect, "--dry-run")
        assert webhooks(team) == []
        assert "failed" not in team.salv(*connect)
        assert team.salv(*connect).strip() == "Nothing needs to change."
        [webhook] = webhooks(team)
        for signature in ({}, {"X-Signature-256": "sha256=00"}):
            assert httpx.post(webhook["target_url"], json={}, headers=signature, trust_env=False).status_code == 401
        eventually(lambda: len(team.editor(job).open_issues()) == 8)
        assert {own["ok"] for own in json.loads(team.salv("doctor", "--project", team.id, "--json"))} == {True}

        editor = team.editor(job)
        for issue in editor.open_issues()[:5]:
            team.correct(editor, issue, scenes.scene(issue["frame"], ["car", "drone"])[1])
        eventually(lambda: len(team.editor(job).open_issues()) == 8)
        newest = team.editor(job)
        assert {own["label_id"] for own, _ in newest.shown(newest.open_issues()[-1]["frame"])} == set(
            team.labels.values()
        )
        [status] = json.loads(team.salv("status", "--json"))["projects"]
        assert (status["model"], status["checked"], status["problems"]) == (1, 5, {})
        assert team.context.store.projects()[0].heard_at > 0


def test_training_by_hand_and_exporting_need_no_service(team, tmp_path):
    first, second = team.project("car").images(6, segment_size=3)
    team.connect().work()
    editor = team.editor(first)
    for issue in editor.open_issues()[:2]:
        team.correct(editor, issue, scenes.scene(issue["frame"], ["car"])[1])
    editor.set_state("completed")
    assert "Model 1 is current, trained on 2 frames" in team.salv("train", "--project", team.id)
    assert len(team.editor(second).open_issues()) == 3

    team.salv("export", "--project", team.id, "--out", tmp_path / "out")
    entries = scenes.read_export(tmp_path / "out")
    assert sorted(entry["status"] for entry in entries) == ["checked"] * 2 + ["proposed"] * 3 + ["submitted"]
    assert all(scenes.agree(own["found"], scenes.scene(int(own["source"][:3]), ["car"])[1]) for own in entries)


def test_a_task_outside_any_project_or_organisation_is_polled(team):
    owner = team.site.account(None)
    labels = [{"name": "car", "color": "#102030"}]
    [job] = add_task(owner, {"0.jpg": encode_jpeg(scenes.scene(0, ["car"])[0])}, labels=labels)
    team.settings["CVAT_ACCESS_TOKEN"] = owner.token
    assert "has no webhook" in team.salv("connect", "cvat", "--task", job["task_id"])
    with service(team):
        eventually(lambda: owner.all("issues", job_id=job["id"], resolved="false"))
        assert len(owner("GET", f"jobs/{job['id']}/annotations")["shapes"]) == 1
        assert f"CVAT task {job['task_id']}" in team.salv("status", "--task", job["task_id"])
    owner("DELETE", f"tasks/{job['task_id']}")


@pytest.mark.parametrize(
    ("role", "read_only", "step", "words"),
    [
        ("maintainer", True, "token", "read-only"),
        (None, False, "access", "organisation"),
        ("supervisor", False, "access", "maintainer"),
    ],
)
def test_doctor_and_connect_explain_an_unfit_token(team, role, read_only, step, words):
    token = {"CVAT_ACCESS_TOKEN": team.site.account(role, read_only).token}
    failure = team.salv("doctor", "--project", team.project().id, succeeds=False, **token).splitlines()[-1]
    assert failure.split()[:2] == ["FAILED", step]
    assert words in failure
    assert words in team.salv("connect", "cvat", "--project", team.id, succeeds=False, **token)


def test_bad_input_is_named(team):
    team.project({"name": "day", "type": "tag"})
    for words, settings, message in [
        (["--project", team.id], {}, "no label for rectangles"),
        (["--project", 10**9], {}, "has no project"),
        (["--project", 1, "--task", 1], {}, "either --project"),
        (["--project", team.id], {"CVAT_ACCESS_TOKEN": "wrong.token"}, "refuses CVAT_ACCESS_TOKEN"),
        (["--project", team.id], {"CVAT_URL": team.url}, "can't be reached"),
    ]:
        assert message in team.salv("connect", "cvat", *words, succeeds=False, **settings)


def test_doctor_explains_a_webhook_that_does_not_arrive(team):
    team.project().images(1)
    assert "without a dot" in team.salv("connect", "cvat", "--project", team.id, "--url", "http://salv:9090")
    team.connect()
    team.port += 1
    with service(team):
        failure = team.salv("doctor", "--project", team.id, succeeds=False).splitlines()[-1]
    assert failure.split()[:2] == ["FAILED", "webhook"]
    assert "SMOKESCREEN_OPTS" in failure


def test_disconnect_removes_only_what_is_salvs(team):
    [job] = team.project().images(4)
    team.connect().propose(job, lambda frame: boxes(("car", CAR)), queue=[0, 1])
    editor = team.editor(job)
    editor.resolve(editor.open_issues()[0])
    editor.change(editor.shown(2)[0][0], 2, points=moved(CAR, 3))
    editor.save()
    team.person("POST", "issues", {"job": job, "frame": 3, "position": [0, 0, 9, 9], "message": "SALV is wrong here"})
    before = team.objects(job)

    team.salv("disconnect", "cvat", "--project", team.id)
    assert (webhooks(team), team.objects(job)) == ([], before)
    assert [issue["message"] for issue in team.editor(job).open_issues("")] == ["SALV is wrong here"]
    team.salv("disconnect", "cvat", "--project", team.id, "--remove-proposals")
    assert team.objects(job) == [before[0], before[2]]
    assert "Nothing needs" in team.salv("disconnect", "cvat", "--project", team.id, "--remove-proposals")

    team.connect().propose(job, lambda frame: boxes(("car", CAR)))
    assert [len(team.editor(job).shown(frame)) for frame in range(4)] == [1] * 4


def test_without_its_ledger_salv_stops_and_says_why(team, tmp_path):
    [job] = team.project().images(2)
    team.connect().work()
    team.salv("disconnect", "cvat", "--project", team.id)
    before, elsewhere = team.objects(job), {"SALV_HOME": tmp_path / "elsewhere"}
    connect = ["connect", "cvat", "--project", team.id, "--url", team.url]
    for _ in range(2):
        assert "can't tell its boxes from people's" in team.salv(*connect, succeeds=False, **elsewhere)
    assert (team.objects(job), webhooks(team)) == (before, [])
    team.salv(*connect, "--without-ledger", **elsewhere)
    assert json.loads(team.salv("status", "--json", **elsewhere))["projects"][0]["checked"] == 0


def test_the_model_is_a_function_for_the_sdk(team, fake, monkeypatch):
    [job] = team.project().images(2)
    team.connect()
    for name, value in team.settings.items():
        monkeypatch.setenv(name, str(value))
    made, (pixels, truth) = function.create(project=team.id), scenes.scene(3, ["car", "person"])
    shapes = made.detect(SimpleNamespace(conf_threshold=None), Image.fromarray(pixels))
    assert scenes.agree(boxes(*[(made.spec.labels[own.label_id].name, own.points) for own in shapes]), truth)
    assert made.detect(SimpleNamespace(conf_threshold=1.0), Image.fromarray(pixels)) == []
    if not fake:
        command = [shutil.which("cvat-cli", path=SALV.parent), "--server-host", team.site.url, "--org", team.site.slug]
        command += ["task", "auto-annotate", str(team.task), "--function-module", function.__name__]
        cache = {"XDG_CACHE_HOME": team.settings["SALV_HOME"] / "cache"}
        subprocess.run(
            [*command, "-p", f"project=int:{team.id}"], check=True, env=environment(**team.settings, **cache)
        )
        assert [own["frame"] for own in team.objects(job)] == [0, 1]


def test_the_nuclio_function_forwards_to_salv(team, monkeypatch):
    team.project().images(1)
    team.connect()
    command = [sys.executable, "-m", "deploy.nuclio", "--project", str(team.id), "--url", team.url]
    described = yaml.safe_load(subprocess.check_output(command, cwd=ROOT, env=environment(**team.settings)))
    assert [own["name"] for own in json.loads(described["metadata"]["annotations"]["spec"])] == ["car", "person"]
    for variable in described["spec"]["env"]:
        monkeypatch.setenv(variable["name"], variable["value"])
    pixels, truth = scenes.scene(3, ["car", "person"])

    def call(image, password):
        monkeypatch.setenv("SALV_PASSWORD", password)
        event = SimpleNamespace(body={"image": base64.b64encode(image).decode(), "threshold": 0.5})
        return nuclio.handler(SimpleNamespace(Response=SimpleNamespace), event)

    with service(team, SALV_PASSWORD="open sesame"):
        found = json.loads(call(encode_jpeg(pixels), "open sesame").body)
        assert scenes.agree(boxes(*[(own["label"], own["points"]) for own in found]), truth)
        assert call(encode_jpeg(pixels), "wrong").status_code == 401
        assert call(b"no picture", "open sesame").status_code == 422
    assert call(b"", "open sesame").status_code == 502
