import pytest

from deploy.servers import free_port, start_label_studio
from salv.core.images import encode_jpeg
from tests import scenes
from tests.label_studio.studio import ADMIN

JPEG = encode_jpeg(scenes.scene(0)[0])


def state_of(project):
    remote = project.admin("GET", project.path)
    lists = {kind: len(project.admin("GET", f"/api/{kind}/?project={project.id}")) for kind in ("ml", "webhooks")}
    return {name: remote[name] or None for name in ("sampling", "model_version", "show_collab_predictions")} | lists


def test_connect_says_what_it_changes_and_disconnect_undoes_it(new_project, admin):
    project = new_project("car")
    [task] = project.upload(JPEG)
    admin("PATCH", project.path, {"sampling": "Uniform sampling", "show_collab_predictions": False})
    before = state_of(project)
    planned = project.connect("--dry-run")
    assert "from 'Uniform sampling' to 'Uncertainty sampling'" in planned
    assert (state_of(project), project.stored()) == (before, None)

    assert project.connect("--selector", "jsd").splitlines()[2:-1] == planned.splitlines()[2:-1]
    connected = state_of(project)
    assert (connected["ml"], connected["webhooks"], connected["model_version"]) == (1, 1, "SALV")
    project.salv("connect", "label-studio")
    assert (state_of(project), project.status()["selector"]) == (connected, "jsd")
    project.wait_for_queue()
    on_screen = project.next_task()["predictions"][0]

    project.salv("disconnect", "label-studio")
    assert state_of(project) == before
    project.submit(task, scenes.only(scenes.scene(0)[1], "car"), parent_prediction=on_screen["id"])
    assert "Nothing needs to change" in project.salv("disconnect", "label-studio")


def test_a_connect_that_fails_changes_nothing(new_project, backend):
    project = new_project("car")
    before = state_of(project)
    assert "password" in project.connect(succeeds=False, SALV_PASSWORD="wrong")
    assert "max-dial" in project.connect("--selector", "best", succeeds=False)
    assert "no project 999" in backend.run("connect", "label-studio", "--project", 999, succeeds=False)
    assert state_of(project) == before


def test_commands_refuse_another_home_than_the_services(new_project, clip, tmp_path):
    project = new_project("car")
    before = state_of(project)
    assert "SALV_HOME" in project.connect(succeeds=False, SALV_HOME=tmp_path)
    assert state_of(project) == before
    project.connect()
    before = state_of(project)
    for words in (["connect", "label-studio"], ["disconnect", "label-studio"], ["import", clip], ["train"]):
        url = ["--url", project.backend.url] * (words[0] == "connect")
        assert "SALV_HOME" in project.salv(*words, *url, succeeds=False, SALV_HOME=tmp_path)
    assert (state_of(project), project.tasks()) == (before, [])


def test_the_guards_on_local_addresses_are_named(new_project, studio_folder):
    project = new_project("car")
    before = state_of(project)
    guards = {"ML_BLOCK_LOCAL_IP": "true", "SSRF_PROTECTION_ENABLED": "true"}
    guarded = start_label_studio(studio_folder / "data", free_port(), ADMIN, **guards)
    try:
        guarded.wait_until_healthy()
        options = {"succeeds": False, "LABEL_STUDIO_URL": guarded.url}
        for said in (project.connect(**options), project.salv("doctor", "--url", project.backend.url, **options)):
            assert "ML_BLOCK_LOCAL_IP=false and SSRF_PROTECTION_ENABLED=false" in said
    finally:
        guarded.stop()
    assert state_of(project) == before


@pytest.mark.parametrize("step", [None, "media", "backend", "prediction", "webhook", "queue"])
def test_doctor_names_the_step_that_fails(new_project, admin, image_server, step):
    """label-studio issue 6825."""
    project = new_project("car", "Wagon")
    # The command may fetch from this name, but the service may not.
    unlisted = image_server.replace("127.0.0.1", "localhost")
    locations = {"media": "/data/local-files/?d=none/a.jpg", "prediction": f"http://{unlisted}/0.jpg"}
    project.add(locations.get(step, f"http://{image_server}/0.jpg"))
    project.connect()
    project.wait_for_queue()
    if step == "backend":
        admin("PATCH", project.path, {"model_version": ""})
    if step == "webhook":
        [webhook] = admin("GET", f"/api/webhooks/?project={project.id}")
        admin("PATCH", f"/api/webhooks/{webhook['id']}/", {"headers": {}})
    if step == "queue":
        admin("PATCH", project.path, {"sampling": "Uniform sampling"})
    said = project.salv("doctor", succeeds=step is None, SALV_ALLOWED_HOSTS=f"{image_server},{unlisted}")
    remedies = {None: "no class for Wagon", "media": "LOCAL_FILES_SERVING_ENABLED", "prediction": "SALV_ALLOWED_HOSTS"}
    assert remedies.get(step, "salv connect") in said
    assert [line.split()[1] for line in said.splitlines() if line.startswith("FAILED")] == ([step] if step else [])
