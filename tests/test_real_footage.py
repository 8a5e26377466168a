import importlib.util
import sys

import pytest

from deploy.servers import SALV
from salv.core.frames import Frame
from salv.core.labels import Label
from salv.core.progress import no_progress
from salv.core.video import Video
from salv.detectors.audit import Audit
from salv.detectors.inference import Detector
from salv.workflows.base_model import Base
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


def test_eight_bit_inference_passes_its_audit_on_real_footage(tmp_path):
    model = Base(tmp_path, STAND_IN, None).model(no_progress)
    if not model.quantised_network.exists():
        pytest.skip("this processor has 16-bit arithmetic, so SALV does not quantise")
    detector, audit = Detector(model, [Label("person")]), Audit()
    video = Video(SHARED / "data/video/tud-stadtmitte/video.mp4")
    frames = [(Frame("v", number), pixels) for number, pixels in video.read(range(0, 160, 10))]
    pairs = [
        (a.boxes, b.boxes) for (_, a), (_, b) in zip(*(detector.detect(frames, n) for n in (1, 1000)), strict=True)
    ]
    for exact, quick in pairs[4:]:
        audit.compare(exact, quick)
    assert audit.passed
    assert abs(pairs[-1][0].scores[0] - pairs[-1][1].scores[0]) > 1e-4
