import json
from collections import Counter
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.classifier import Bench
from benchmarks.pictures import Pictures
from salv.classifiers import training
from salv.classifiers.card import Card
from salv.classifiers.crops import SIDE, cut
from salv.classifiers.descriptors import Backbone
from salv.classifiers.inference import Classifier
from salv.classifiers.ridge import Ridge
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.frames import Frame
from salv.core.progress import no_progress
from salv.detectors import weights as weight_files
from salv.workflows.base_model import Base
from tests import scenes
from tests.support import SHARED, needs_shared

seeds = st.integers(0, 2**32 - 1)
WORDS = ["K", "Q", "J", "<&>"]


def sign(word, seed, degrees=0):
    """A grey picture with a word on a white plate, and the plate's box."""
    random = np.random.default_rng(seed)
    plate = np.full((90, 90, 3), random.integers(200, 256), np.uint8)
    cv2.putText(plate, word, (8, 68), cv2.FONT_HERSHEY_SIMPLEX, 2 / len(word) ** 0.8, (0, 0, 0), 4)
    plate = cv2.resize(np.rot90(plate, degrees // 90), random.integers(60, 110, 2).tolist())
    pixels, (left, top) = scenes.draw([], seed)[0], random.integers(0, 120, 2)
    pixels[top : top + plate.shape[0], left : left + plate.shape[1]] = plate
    return pixels, np.array([left, top, left + plate.shape[1], top + plate.shape[0]]) / ((320, 240) * 2)


def examples_of(folder, labels, picture=sign):
    drawn = [picture(label, seed) for seed, label in enumerate(labels)]
    return {
        Frame(str(seed)): scenes.example(folder, seed, pixels, Boxes.of(box, [label]), labels)
        for seed, (label, (pixels, box)) in enumerate(zip(labels, drawn, strict=True))
    }


def train(folder, backbone, examples, **options):
    training.Job(folder, backbone, examples, folder / "cache.sqlite", **options).run(no_progress)
    return Classifier(folder, backbone), Card.read(folder)


def named(classifier, picture, label, count=5):
    found = classifier.classify((seed, *picture(label, seed)) for seed in range(900, 900 + count))
    return [next(iter(chances)) for _, chances in found]


@given(seeds, st.sampled_from([0, 90, 180, 30, -45]))
def test_a_crop_is_centred_on_its_box_at_any_angle_and_size(seed, degrees):
    random = np.random.default_rng(seed)
    half, centre = random.integers(12, 400, 2), random.integers(700, 800, 2)
    pixels = np.zeros((1500, 1600, 3), np.uint8)
    pixels[centre[1] - half[1] // 2 : centre[1] + half[1] // 2, centre[0] - half[0] // 2 : centre[0] + half[0] // 2] = (
        255
    )
    crop = cut(pixels, np.concatenate([centre - half, centre + half]) / ((1600, 1500) * 2), degrees)
    moments = cv2.moments(crop[..., 0])
    found = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    assert found == pytest.approx((np.array(crop.shape[1::-1]) - 1) / 2, abs=1)
    assert crop.shape[0] * crop.shape[1] == pytest.approx(SIDE**2, rel=0.1)
    assert degrees % 90 or crop.mean() / 255 == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("box", [(1, 1, 1, 1), (0, 0, 1, 1e-9), (0, 0, 1, 1), (0.5, 0, 0.5, 1)])
def test_a_box_of_no_area_or_at_the_edge_still_gives_a_crop(box):
    assert (cut(np.full((2000, 3, 3), 7, np.uint8), box, 30) == 7).all()


@given(seeds)
def test_held_out_scores_are_those_of_a_model_that_never_saw_the_group(seed):
    random = np.random.default_rng(seed)
    rows, classes, groups = random.normal(size=(24, 40)) / 6, np.arange(24) % 3, random.permutation(24) % 4
    kernel = rows @ rows.T
    scores = Ridge(kernel, classes).held_out(groups)
    for kept in (groups != group for group in range(4)):
        blind = Ridge(kernel[np.ix_(kept, kept)], classes[kept])
        assert scores[~kept] == pytest.approx(kernel[np.ix_(~kept, kept)] @ blind.duals + blind.intercepts, abs=1e-6)


def test_a_rare_label_is_learnt_beside_common_ones(tmp_path, backbone):
    classifier, card = train(tmp_path, backbone, examples_of(tmp_path, ["K"] * 40 + ["Q"] * 3 + ["J"] * 2 + ["<&>"]))
    assert [named(classifier, sign, word) for word in WORDS] == [[word] * 5 for word in WORDS]
    assert (card.summary.crops, card.summary.tested, card.disputes) == (46, 45, [])


def test_labels_that_differ_only_by_their_angle_are_told_apart(tmp_path, backbone):
    def picture(label, seed):
        return sign("V", seed, {"down": 0, "right": 90, "up": 180, "left": 270}[label])

    labels = ["down", "right", "up", "left"]
    classifier, _ = train(tmp_path, backbone, examples_of(tmp_path, labels * 3, picture))
    assert [named(classifier, picture, label) for label in labels] == [[label] * 5 for label in labels]


def test_it_is_not_sure_of_labels_that_pictures_do_not_explain(tmp_path, backbone):
    examples = examples_of(tmp_path, ["a", "b", "c"] * 10, lambda _, seed: sign("K", seed))
    classifier, card = train(tmp_path, backbone, examples)
    found = classifier.classify((seed, *sign("K", seed)) for seed in range(900, 920))
    assert np.mean([max(chances.values()) for _, chances in found]) < 0.5
    assert not card.disputes


def test_labels_that_have_no_box_yet_keep_a_chance(tmp_path, backbone):
    examples = examples_of(tmp_path, ["K"] * 4 + ["Q"] * 4 + ["J", "A", "7"])

    def chance_of_the_known(open_set):
        classifier, _ = train(tmp_path, backbone, examples, open_set=open_set)
        return [sum(chances.values()) for _, chances in classifier.classify((w, *sign(w, 900)) for w in ["K", "<&>"])]

    assert chance_of_the_known(open_set=False) == pytest.approx([1, 1], abs=1e-3)
    familiar, strange = chance_of_the_known(open_set=True)
    assert strange < 0.5 < 0.9 < familiar


def test_a_round_describes_only_new_boxes_and_those_past_the_limits_wait_their_turn(tmp_path, backbone, monkeypatch):
    for name, value in {"MOST_CROPS": 12, "MOST_TURNED": 2, "PASSES": 30}.items():
        monkeypatch.setattr(training, name, value)
    passes, describe = Counter(), Backbone.describe

    def counted(self, requests, many):
        requests = list(requests)
        passes["all"] += sum(len(angles) for *_, angles in requests)
        return describe(self, requests, many)

    monkeypatch.setattr(Backbone, "describe", counted)
    examples = examples_of(tmp_path, ["K"] * 30 + ["Q"] * 6)
    rounds = [(train(tmp_path, backbone, examples)[1].summary.waiting, passes.pop("all", 0)) for _ in range(3)]
    assert rounds == [(14, 30), (0, 14), (0, 0)]

    for frame in (Frame(str(seed)) for seed in range(4)):
        slip = replace(examples[frame].check, boxes=scenes.renamed(examples[frame].check.boxes, K="Q"))
        card = train(tmp_path, backbone, examples | {frame: replace(examples[frame], check=slip)})[1]
        assert [(found.frame, found.label, found.suggested) for found in card.disputes] == [(frame, "Q", "K")]


def test_without_resnet_there_is_one_warning_and_no_classifier(tmp_path, monkeypatch, caplog):
    def refuse():
        raise SalvError("no network")

    monkeypatch.setattr(weight_files, "_download_resnet", refuse)
    assert [Base(tmp_path, None, None).backbone(no_progress) for _ in range(2)] == [None, None]
    assert ["SALV_CLASSIFIER_WEIGHTS" in record.message for record in caplog.records] == [True]


def test_a_file_that_is_not_resnet_is_named(tmp_path):
    (tmp_path / "other.safetensors").write_text(json.dumps({}))
    with pytest.raises(SalvError, match=r"other\.safetensors can't be read as ResNet18"):
        Base(tmp_path, None, tmp_path / "other.safetensors").backbone(no_progress)


@needs_shared
def test_real_cards_are_named_from_twenty_crops_a_class(tmp_path, backbone):
    bench = Bench(Pictures.open(SHARED / "data/images/cards"), backbone, tmp_path)
    chances, right = bench.fold(0, 20, seed=0)
    assert np.mean(right) > 0.9
    assert np.mean(chances) == pytest.approx(np.mean(right), abs=0.08)
