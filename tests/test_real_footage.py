import importlib.util
import sys

import pytest

from deploy.servers import SALV
from tests.support import SHARED, STAND_IN, needs_shared

pytestmark = needs_shared


@pytest.fixture
def referee(monkeypatch, tmp_path):
    spec = importlib.util.spec_from_file_location("referee", SHARED / "referee.py")
    module = importlib.util.module_from_spec(spec)
    monkeypatch.setitem(sys.modules, "referee", module)
    spec.loader.exec_module(module)
    monkeypatch.setenv("PATH", str(SALV.parent), prepend=":")
    monkeypatch.setenv("SALV_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("SALV_WEIGHTS", str(STAND_IN))
    return module


def test_a_class_that_the_weights_never_saw_is_learnt_from_five_frames(referee, tmp_path):
    referee.CHECKED_SHARES = referee.CHECKED_SHARES[:1]
    clip = referee.Clip(SHARED / "data/video/drone-v107")
    before, after = referee.play(clip, referee.salv(clip, tmp_path, []))
    assert (before.f1, after.checked) == (0, 5)
    assert after.f1 >= 0.9
