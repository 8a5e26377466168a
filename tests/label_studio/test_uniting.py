"""Label Studio opens what SALV writes, is a source of `salv unify`, and holds its review."""

import json

import numpy as np

from salv.backend.context import Context
from salv.backend.settings import load_settings
from salv.backend.targets import LABEL_STUDIO, Target
from salv.backend.unify.projects import open_project
from salv.backend.unify.review_servers import LabelStudioDesk
from salv.core.progress import no_progress
from tests import scenes
from tests.label_studio.studio import ADMIN
from tests.unions import ASKED, SHOWN, Asking, write_set


def context_of(studio, home):
    return Context(load_settings(home=home, label_studio_url=studio.url, label_studio_api_key=ADMIN.token))


def test_written_tasks_are_imported_and_come_back_as_a_data_set(studio, studio_folder, admin, tmp_path):
    folder = write_set(studio_folder, "label-studio", range(2), car="ñ <&>", drone="drone")
    config = (folder / "labelling-config.xml").read_text()
    project = admin("POST", "/api/projects/", {"title": "united", "label_config": config})["id"]
    admin("POST", "/api/storages/localfiles/", {"project": project, "path": str(folder / "images")})
    admin("POST", f"/api/projects/{project}/import", json.loads((folder / "tasks.json").read_text()))

    data = open_project(context_of(studio, tmp_path), Target(LABEL_STUDIO, project), tmp_path, no_progress)
    assert (data.labels, data.notes, len(data.pictures)) == (["ñ <&>", "drone"], [], 2)
    for seed, picture in enumerate(data.pictures):
        truth = scenes.renamed(scenes.only(scenes.scene(seed, SHOWN)[1], "car", "drone"), car="ñ <&>")
        assert picture.checked and scenes.agree(picture.boxes, truth, 0.999)


def test_a_review_is_served_in_order_and_answered_by_submitting(studio, admin, tmp_path):
    asking = Asking(LabelStudioDesk(context_of(studio, tmp_path)), tmp_path)
    assert asking.run() == asking.run() == {}
    path = f"/api/projects/{asking.server.project}"
    assert admin("GET", path)["task_number"] == 3
    for keeps in (True, False):
        task = admin("GET", f"{path}/next")
        [region] = task["predictions"][0]["result"]
        assert np.isclose(region["value"]["x"], 100 * ASKED[0])
        admin("POST", f"/api/tasks/{task['id']}/annotations/", {"result": [region] * keeps})
    assert asking.run() == {"a": ("car", ASKED), "b": None}
