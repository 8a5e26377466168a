import importlib.util
import sys

import pytest

from deploy.servers import Server
from salv.core.images import encode_jpeg
from tests import scenes
from tests.label_studio.studio import Backend, Project, config_of
from tests.support import environment

SERVE = """
from label_studio_ml.api import init_app
from salv.backend.label_studio.ml_base import SalvModel
init_app(model_class=SalvModel).run("127.0.0.1", {port})
"""


@pytest.mark.skipif(
    not importlib.util.find_spec("label_studio_ml"), reason="needs label-studio-ml 2, from its GitHub source"
)
def test_predict_and_fit_under_the_label_studio_ml_package(admin, backend, tmp_path):
    package = Backend(**backend.settings | {"SALV_HOME": tmp_path, "SALV_PASSWORD": ""})
    command = [sys.executable, "-c", SERVE.format(port=package.port)]
    server = Server(command, package.port, environment(**package.settings), tmp_path / "package.log")
    try:
        server.wait_until_healthy()
        project = Project(admin, package, config_of("car", "drone"))
        drawn = [scenes.scene(seed, ["car", "drone"]) for seed in range(3)]
        tasks = project.upload(*(encode_jpeg(pixels) for pixels, _ in drawn))
        project.connect()
        assert scenes.agree(project.live_boxes(tasks[2]), scenes.only(drawn[2][1], "car"))
        project.submit(tasks[0], drawn[0][1])
        project.submit(tasks[1], drawn[1][1])
        project.start_training()
        project.wait_for(model=1)
        assert scenes.agree(project.live_boxes(tasks[2]), drawn[2][1])
    finally:
        server.stop()
