"""Tests that name an issue come from public reports on HumanSignal's label-studio and label-studio-ml-backend."""

import base64
import io

import httpx
import numpy as np
import pytest
from PIL import Image

from salv.backend.label_studio.api import Api
from salv.backend.label_studio.media import Media
from salv.backend.settings import load_settings
from salv.core.images import encode_jpeg
from tests import scenes
from tests.label_studio.studio import ADMIN, boxes_of
from tests.support import eventually


def jpeg(seed):
    return encode_jpeg(scenes.scene(seed)[0])


def local_file(project, studio_folder, seed):
    folder = studio_folder / f"files {project.id}"
    folder.mkdir()
    (folder / "été 1.jpg").write_bytes(jpeg(seed))
    project.admin("POST", "/api/storages/localfiles/", {"project": project.id, "path": str(folder)})
    return f"/data/local-files/?d=files%20{project.id}/%C3%A9t%C3%A9%201.jpg"


def test_images_of_every_origin_get_boxes(new_project, studio_folder, image_server, admin):
    project = new_project(*scenes.KNOWN)
    bucket = {"bucket": "bucket", "s3_endpoint": f"http://{image_server}", "region_name": "us-east-1", "presign": True}
    keys = {"aws_access_key_id": "test", "aws_secret_access_key": "test"}
    admin("POST", "/api/storages/s3/", {"project": project.id, "title": "mock", **bucket, **keys})
    tasks = project.upload(jpeg(0)) + project.add(
        local_file(project, studio_folder, 1),
        f"http://{image_server}/2.jpg",
        "s3://bucket/3.jpg",
        f"data:image/jpeg;base64,{base64.b64encode(jpeg(4)).decode()}",
    )
    project.connect()
    for seed, task in enumerate(tasks):
        assert scenes.agree(project.live_boxes(task), scenes.scene(seed)[1])


def test_rectangle_with_labels_aliases_and_predicted_values(new_project):
    tags = '<Label value="Person" alias="P"/>', '<Label value="Vehicle" predicted_values="car,truck"/>'
    project = new_project(*tags, apart=True)
    [task] = project.upload(jpeg(0))
    project.connect()
    project.wait_for_queue()
    expected = scenes.renamed(scenes.scene(0)[1], person="P", car="Vehicle", truck="Vehicle")
    [ranking] = project.predictions(task)
    assert scenes.agree(boxes_of(ranking["result"]), expected)
    project.admin("POST", f"/api/tasks/{task}/annotations/", {"result": ranking["result"]})
    [check] = eventually(project.checks).values()
    assert scenes.agree(check.boxes, expected)


@pytest.mark.parametrize("kind", ["personal", "legacy"])
def test_both_kinds_of_token_fetch_local_files(new_project, studio, studio_folder, backend, kind):
    """label-studio issue 9545."""
    project = new_project("car")
    token = backend.settings["LABEL_STUDIO_API_KEY"] if kind == "personal" else ADMIN.token
    settings = load_settings(label_studio_url=studio.url, label_studio_api_key=token)
    api, location = Api(settings), local_file(project, studio_folder, 0)
    assert Media(settings, api).image(1, location).shape == (240, 320, 3)
    api._access = "expired", float("inf")
    assert Media(settings, api).image(1, location).shape == (240, 320, 3)
    refusal = project.salv("doctor", succeeds=False, LABEL_STUDIO_API_KEY=token[:-4] + "0000")
    assert "FAILED token" in refusal
    assert "LABEL_STUDIO_API_KEY" in refusal
    assert token[:-4] not in refusal


def test_a_photo_with_exif_orientation_is_upright_for_prediction_and_training(new_project, backend):
    """label-studio-ml-backend issue 156."""
    project = new_project(*scenes.KNOWN)
    pixels, boxes = scenes.scene(0)
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(file, "JPEG", exif=exif, quality=95)
    [task] = project.upload(file.getvalue())
    project.connect()
    assert scenes.agree(project.live_boxes(task), boxes)
    region = project.predictions(task)[-1]["result"][0]
    assert (region["original_width"], region["original_height"]) == (320, 240)
    project.submit(task, boxes)
    assert "Model 1 is current, trained on 1 frames" in project.salv("train")
    [kept] = backend.settings["SALV_HOME"].glob(f"projects/{project.stored().id}/checked/*.jpg")
    assert abs(np.asarray(Image.open(kept), int) - pixels).mean() < 3


def test_no_objects_is_a_prediction_but_a_failure_is_not(new_project, image_server):
    """label-studio issue 7231."""
    project = new_project("car")
    project.connect()
    [empty] = project.upload(encode_jpeg(scenes.scene(0, [])[0]))
    missing, fine = project.add(f"http://{image_server}/gone.jpg", f"http://{image_server}/1.jpg")
    project.retrieve(empty, missing, fine)
    live = {t: [p for p in project.predictions(t) if p["model_version"] != "SALV"] for t in (empty, missing, fine)}
    assert [[len(p["result"]) for p in predictions] for predictions in live.values()] == [[0], [], [1]]
    assert "404" in project.status()["problems"]["media"]


def test_many_tasks_at_once_are_answered_in_the_background(new_project, image_server):
    """label-studio issue 6422."""
    project = new_project("car")
    project.connect()
    tasks = project.add(*(f"http://{image_server}/{seed}.jpg" for seed in range(300)))
    project.retrieve(*tasks)
    eventually(lambda: all(task["total_predictions"] for task in project.tasks()))
    assert scenes.agree(
        boxes_of(project.predictions(tasks[-1])[-1]["result"]), scenes.only(scenes.scene(299)[1], "car")
    )
    assert project.backend.store.activities(project.stored().id)["refresh"].total > 200


def test_the_configured_address_overrides_the_one_that_label_studio_advertises(new_project, backend, image_server):
    """label-studio-ml-backend issue 155."""
    project = new_project("car")
    project.upload(jpeg(0))
    [task] = project.tasks()
    config = project.admin("GET", project.path)["label_config"]
    with httpx.Client(base_url=backend.url, auth=("salv", backend.settings["SALV_PASSWORD"]), timeout=60) as client:
        advertised = {"hostname": f"http://{image_server}", "access_token": "refused"}
        version = client.post("/setup", json={"project": str(project.id), "schema": config, **advertised}).json()
        task["data"]["image"] = f"http://localhost:{image_server.split(':')[1]}{task['data']['image']}"
        request = {"project": str(project.id), "label_config": config, "tasks": [task]}
        [prediction] = client.post("/predict", json=request).json()["results"]
    assert scenes.agree(boxes_of(prediction["result"]), scenes.only(scenes.scene(0)[1], "car"))
    assert prediction["model_version"] == version["model_version"]
