import copy
import logging
import os

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from salv.core.boxes import Boxes, corners
from salv.core.errors import SalvError
from salv.core.frames import Frame
from salv.core.labels import Label
from salv.core.progress import no_progress
from salv.detectors import engines, inference, resuming, training
from salv.detectors import weights as weight_files
from salv.detectors.candidates import Candidates
from salv.detectors.checkpoints import open_checkpoint
from salv.detectors.examples import Crop, Cropper
from salv.detectors.inference import Detector
from salv.detectors.loss import ACCEPTED_BOX_WEIGHT, MaskedLoss
from salv.detectors.relabel import relabel
from tests import scenes
from tests.support import web_server

NOISE = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (2, 256, 384, 3), np.uint8))


def untrained(path, architecture):
    from ultralytics import YOLO

    torch.manual_seed(0)
    network = YOLO(architecture).model.train()
    # Batch norms need real statistics, or every cell gives the same output.
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            module.weight.data.fill_(0.3)
    network(NOISE.permute(0, 3, 1, 2) / 255)
    torch.save({"model": network.eval()}, path)
    return path


@pytest.mark.parametrize("architecture", ["yolov5n", "yolov8n", "yolov8n-p6", "yolov10n", "yolo11n", "yolo26n"])
def test_each_yolo_family_gives_its_own_boxes_and_can_be_trained(tmp_path, monkeypatch, architecture):
    from ultralytics.utils.ops import xywh2xyxy

    network = open_checkpoint(untrained(tmp_path / "w.pt", f"{architecture}.yaml"))
    with torch.no_grad():
        dense = network(NOISE.permute(0, 3, 1, 2) / 255)[0].transpose(1, 2)
        floor = dense[..., 4:].amax(2).quantile(0.7)
        places, reaches, logits, _ = Candidates(network)(NOISE, floor.logit().expand(80))
    boxes = (places[:, 1:3].repeat(1, 2) + 0.5 + reaches * torch.tensor([-1, -1, 1, 1])) * places[:, 3:]
    for image in range(2):
        expected = dense[image][dense[image, :, 4:].amax(1) > floor * 1.001]
        own = places[:, 0] == image
        errors, nearest = (xywh2xyxy(expected[:, :4])[:, None] - boxes[own]).abs().amax(2).min(1)
        assert errors.max() < 0.5
        assert torch.allclose(logits[own][nearest].sigmoid(), expected[:, 4:], rtol=0.01)

    monkeypatch.setattr(training, "STEPS", 2)
    examples = [scenes.example(tmp_path, 0, *scenes.scene(0, ["drone"]), ["drone"])]
    cropper = Cropper(examples, ["drone"], int(network.stride.max()))
    relabel(network, network, [Label("drone")], examples, cropper.long_side)
    before = copy.deepcopy(network.state_dict())
    training.fine_tune(network, cropper, examples, no_progress)
    changed = {name.split(".")[1] for name, value in network.state_dict().items() if not value.equal(before[name])}
    assert str(len(network.model) - 1) in changed
    assert "0" not in changed


def test_other_kinds_of_model_are_refused(tmp_path):
    with pytest.raises(SalvError, match="Segment"):
        open_checkpoint(untrained(tmp_path / "w.pt", "yolo11n-seg.yaml"))


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "w.pt")
    with pytest.raises(SalvError, match="can't be read"):
        open_checkpoint(tmp_path / "w.pt")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("engine", ["latency", "throughput", "torch"])
def test_each_engine_finds_the_labels_that_the_weights_know(base, monkeypatch, engine):
    if engine == "torch":
        monkeypatch.setattr(engines, "accelerator", lambda: "cpu")
    detector = Detector(base.model(no_progress), [Label("PERSON"), Label("Vehicle", ("car", "truck")), Label("drone")])
    drawn = [scenes.scene(seed) for seed in range(6)]
    # A portrait frame among the others must not be forced into their shape.
    drawn[3] = drawn[3][0].swapaxes(0, 1).copy(), Boxes.of(drawn[3][1].xyxyn[:, [1, 0, 3, 2]], drawn[3][1].labels)
    frames = [(Frame("v", number), pixels) for number, (pixels, _) in enumerate(drawn)]
    seen = list(detector.detect(frames, 1000 if engine == "throughput" else 1))
    assert detector.known_labels == {"PERSON", "Vehicle"}
    for (_, sighting), (_, truth) in zip(seen, drawn, strict=True):
        expected = scenes.renamed(truth, person="PERSON", car="Vehicle", truck="Vehicle")
        assert scenes.agree(sighting.boxes[sighting.boxes.scores > 0.35], expected, 0.75)


@pytest.mark.parametrize("faulty", [False, True])
def test_eight_bits_are_used_only_while_they_agree_with_the_model(base, monkeypatch, faulty):
    model = base.model(no_progress)
    real = engines.engine_for(model, 1, None)
    calls = []

    def run(pixels, floors):
        calls.append(1)
        places, reaches, *rest = real.run(pixels, floors)
        return places, reaches * (0.8 if faulty else 1), *rest

    monkeypatch.setattr(inference, "quantised_engine_for", lambda *_: engines.Engine(run, 1, 2))
    drawn = [scenes.scene(seed) for seed in range(30)]
    frames = [(Frame("v", number), pixels) for number, (pixels, _) in enumerate(drawn)]
    seen = Detector(model, [Label(name) for name in scenes.KNOWN]).detect(frames, 1000)
    for (_, sighting), (_, truth) in zip(seen, drawn, strict=True):
        assert scenes.agree(sighting.boxes[sighting.boxes.scores > 0.35], truth, 0.75)
    assert len(calls) == (4 if faulty else 30)


def test_a_new_label_starts_from_the_classes_that_fire_on_its_boxes(tmp_path, weights):
    network = open_checkpoint(weights)
    rows = network.model[-1].cv3[0][-1].weight.detach().clone()
    pixels, boxes = scenes.scene(1)
    boxes = scenes.renamed(boxes, person="Walker", car="Wagon", truck="Wagon")
    relabel(network, network, [Label("Wagon"), Label("Walker")], [scenes.example(tmp_path, 0, pixels, boxes, [])], 448)
    vehicle, walker = network.model[-1].cv3[0][-1].weight
    shares = np.linalg.lstsq(rows.flatten(1).T, torch.stack([vehicle, walker]).flatten(1).T.detach())[0].T
    assert np.allclose(shares, [[0, 0.5, 0.5], [1, 0, 0]], atol=0.15)


def test_an_accepted_box_pulls_less_on_the_edges_than_a_drawn_one(weights):
    network = open_checkpoint(weights).train()
    pixels, boxes = scenes.scene(2, ["car"])
    outputs = network(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)

    def pulls(drawn):
        xyxy = boxes.xyxyn * ((scenes.WIDTH, scenes.HEIGHT) * 2)
        crop = Crop(pixels, xyxy, np.array([1]), np.ones(3, bool), corners(), np.array([drawn]))
        gradients = torch.autograd.grad(MaskedLoss(network)(outputs, [crop]), [outputs["boxes"], outputs["scores"]])
        return np.array([gradient.abs().sum() for gradient in gradients])

    assert pulls(False) / pulls(True) == pytest.approx([ACCEPTED_BOX_WEIGHT, 1], rel=1e-3)


def test_unknown_classes_and_regions_get_no_gradient(weights):
    network = open_checkpoint(weights).train()
    pixels = scenes.scene(2)[0]
    outputs = network(torch.from_numpy(pixels).permute(2, 0, 1)[None] / 255)
    outputs["scores"].retain_grad()
    crop = Crop(
        pixels, corners(), np.zeros(0, int), np.array([True, False, True]), corners([0, 0, 160, 240]), np.zeros(0)
    )
    MaskedLoss(network)(outputs, [crop]).backward()
    gradient = outputs["scores"].grad.view(3, 15, 20)
    assert (gradient[1] == 0).all()
    assert (gradient[:, :, :10] == 0).all()
    assert (gradient[[0, 2], :, 10:] > 0).all()


@pytest.fixture(scope="module")
def cropper(tmp_path_factory):
    drawn = scenes.draw([("car", 40, 150, 60, 40)])
    return Cropper([scenes.example(tmp_path_factory.mktemp("crops"), 0, *drawn, ["car"])], ["car"], 32)


@given(seed=st.integers(0, 10_000))
def test_a_crop_keeps_its_box_on_the_object(cropper, seed):
    crop = cropper.cut(np.random.default_rng(seed))
    ys, xs = np.nonzero(crop.pixels[..., 0].astype(int) - crop.pixels[..., 1] > 80)
    if len(xs):
        [box] = crop.xyxy if len(crop.xyxy) else crop.unknown
        assert np.allclose(box, [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1], atol=2)
    else:
        assert len(crop.xyxy) == 0


def test_bf16_training_runs(tmp_path, monkeypatch, weights):
    monkeypatch.setattr(training, "STEPS", 2)
    monkeypatch.setattr(training, "PIXELS_A_STEP", 1)
    monkeypatch.setattr(training, "_has_fast_bf16", lambda device: True)
    network, examples = open_checkpoint(weights), [scenes.example(tmp_path, 0, *scenes.scene(0), scenes.KNOWN)]
    before = network.model[-1].cv3[0][-1].weight.clone()
    training.fine_tune(network, Cropper(examples, scenes.KNOWN, 16), examples, no_progress)
    after = network.model[-1].cv3[0][-1].weight
    assert after.isfinite().all()
    assert not after.equal(before)


def test_the_default_weights_are_fetched_once(tmp_path, monkeypatch, weights):
    with web_server(lambda path: (200, {}, weights.read_bytes())) as (address, requests):
        monkeypatch.setattr(weight_files, "DEFAULT_URL", f"http://{address}/yolo11n.pt")
        found = [weight_files.find_weights(None, None, tmp_path) for _ in range(2)]
    assert found[0].path.read_bytes() == weights.read_bytes()
    assert (found[1].is_resnet, len(requests)) == (False, 1)


@pytest.mark.parametrize("status", [200, 403])
def test_a_blocked_download_is_mentioned_once_and_resnet_steps_in(tmp_path, monkeypatch, caplog, status):
    resnet = tmp_path / "resnet.safetensors"
    resnet.touch()
    with (
        web_server(lambda path: (status, {}, b"<html>Blocked</html>")) as (address, _),
        caplog.at_level(logging.WARNING),
    ):
        monkeypatch.setattr(weight_files, "DEFAULT_URL", f"http://{address}/yolo11n.pt")
        assert all(weight_files.find_weights(None, resnet, tmp_path).is_resnet for _ in range(2))
    [warning] = caplog.messages
    assert "SALV_WEIGHTS" in warning


def test_an_interrupted_training_ends_as_an_unbroken_one_does(tmp_path, weights, monkeypatch):
    monkeypatch.setattr(training, "STEPS", 6)
    monkeypatch.setattr(resuming, "SAVE_EVERY_S", 0)
    examples, steps = [scenes.example(tmp_path, 0, *scenes.scene(0), scenes.KNOWN)], []

    def train(state_file, stop_at=None):
        def progress(stage, done, total):
            steps.append(done)
            if done == stop_at:
                raise InterruptedError

        network = open_checkpoint(weights)
        training.fine_tune(network, Cropper(examples, scenes.KNOWN, 16), examples, progress, 1, True, state_file)
        return network.state_dict()

    with pytest.raises(InterruptedError):
        train(tmp_path / "state", stop_at=4)
    resumed = train(tmp_path / "state")
    assert steps == [1, 2, 3, 4, 5, 6]
    torch.testing.assert_close(resumed, train(None), atol=1e-4, rtol=1e-3)
