import json
from unittest import mock

import numpy as np
import pytest

from salv.backend.context import Context
from salv.backend.settings import load_settings
from salv.backend.unify import review_files
from salv.backend.unify.command import Wishes, unify
from salv.backend.unify.review import Review
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.progress import no_progress
from salv.corpus.dataset import open_dataset
from salv.corpus.listing import Notes
from salv.workflows.uniting import filling, union
from salv.workflows.uniting.evidence import Evidence, Firing, kin_in
from salv.workflows.uniting.filling import AWAITING, FILLED, REVIEWED, Answer, Question, complete, fill
from salv.workflows.uniting.mapping import Choice, as_yaml, read_mapping
from salv.workflows.uniting.matching import propose_mapping
from salv.workflows.uniting.merging import merge
from salv.workflows.uniting.splitting import split
from salv.workflows.uniting.thresholds import ACCEPTED, Curves
from tests import scenes
from tests.support import run_salv
from tests.unions import ASKED, SHOWN, item, write_set

HERE, THERE = [0.1, 0.1, 0.3, 0.3], [0.6, 0.6, 0.9, 0.9]


def names_of(mapping):
    return {source: {label: choice.name for label, choice in own.items()} for source, own in mapping.items()}


def proposed(a, b, firings, kin=()):
    """`firings` has a `Firing` for a detector's label on another's. Each detector finds its own boxes."""
    labels = {"a": a, "b": b}
    firings |= {(label, label): Firing(1, 1, 1) for label in {*a} ^ {*b}}
    evidence = {}
    for one, other in [("a", "a"), ("a", "b"), ("b", "a"), ("b", "b")]:
        at_home = {(label, label): Firing(1, 1, 1) for label in labels[one]}
        evidence[one, other] = Evidence(at_home if one == other else firings, dict.fromkeys(labels[other], 20))
    return propose_mapping(labels, evidence, dict(kin))


def test_names_and_evidence_make_labels_one_and_numbers_mean_nothing():
    agreeing = [("Cats", "cat"), ("motorbike", "motorcycle"), ("1", "Hund")]
    firings = {pair: Firing(0.8) for one, other in agreeing for pair in ((one, other), (other, one))}
    mapping = proposed(["Cats", "motorbike", "1", "2"], ["cat", "motorcycle", "Hund", "2", "fox"], firings)
    assert names_of(mapping)["a"] == {"Cats": "cat", "motorbike": "motorcycle", "1": "Hund", "2": "2 (a)"}


def test_a_detector_that_fires_one_way_only_merges_nothing():
    mapping = proposed(["jack"], ["queen"], {("jack", "queen"): Firing(0.9, 0.9, 0.3), ("queen", "jack"): Firing(0.1)})
    assert names_of(mapping) == {"a": {"jack": "jack"}, "b": {"queen": "queen"}}


def test_look_alikes_that_each_detector_half_confuses_stay_apart():
    mapping = proposed(["nine"], ["ten"], {("nine", "ten"): Firing(0.5), ("ten", "nine"): Firing(0.5)})
    assert names_of(mapping) == {"a": {"nine": "nine"}, "b": {"ten": "ten"}}


def test_the_base_weights_settle_what_the_sets_detectors_cannot():
    seen = {
        ("cow", "1"): Firing(0.7),
        ("horse", "1"): Firing(0.2),
        ("book", "2"): Firing(0.3),
        ("book", "3"): Firing(0.3),
    }
    assert kin_in(Evidence(seen, {})) == {"1": "cow"}
    kin = {("a", "1"): "cow", ("a", "2"): "bird", ("b", "Bär"): "bear", ("b", "Vogel"): "bird"}
    mapping = proposed(["1", "2"], ["Bär", "Vogel"], {("1", "Bär"): Firing(0.8), ("Bär", "1"): Firing(0.8)}, kin)
    assert names_of(mapping)["a"] == {"1": "1", "2": "Vogel"}


def test_one_label_may_cover_several_and_one_name_may_mean_two_things():
    firings = {("Fahrzeug", part): Firing(0.5, 0.9, 0.5) for part in ("car", "truck")}
    firings |= {(part, "Fahrzeug"): Firing(0.45, 0.45, 0.9) for part in ("car", "truck")}
    mapping = proposed(["Fahrzeug", "bat"], ["car", "truck", "bat"], firings)
    assert names_of(mapping) == {
        "a": {"Fahrzeug": "Fahrzeug", "bat": "bat (a)"},
        "b": {"car": "Fahrzeug", "truck": "Fahrzeug", "bat": "bat (b)"},
    }
    assert all("CHECK" in choice.why for own in mapping.values() for choice in own.values())


def test_the_mapping_file_keeps_text_as_text_and_names_what_is_wrong(tmp_path):
    mapping = {"set: #1": {"no": Choice("007", "why\n- not"), 'a "b"\n😀': Choice("Ñ: x"), "junk": Choice("")}}
    labels, path = {"set: #1": list(mapping["set: #1"])}, tmp_path / "map.yaml"
    path.write_bytes(("\ufeff" + as_yaml(mapping)).replace("\n", "\r\n").encode())
    assert names_of(read_mapping(path, labels)) == names_of(mapping)
    for text, message in {
        "a: {car: x}": "does not list",
        "a: {car: x, bus: y, van: z}": "'van', which does not exist",
        "a: {car: [x, y], bus: y}": "one label",
        "a: {car: x, bus: y, car: z}": "twice",
        "a: {": "not valid YAML",
    }.items():
        path.write_text(text)
        with pytest.raises(SalvError, match=message):
            read_mapping(path, {"a": ["car", "bus"]})


def test_one_file_in_two_sets_becomes_one_picture_with_each_box_once():
    one = item("same", "a", Boxes.of([HERE], ["auto"]), ["auto"], origins=())
    other = item("same", "b", Boxes.of([np.add(HERE, 0.01), THERE], ["car", "dog"]), ["car", "dog"], origins=())
    mapping = {"a": {"auto": Choice("car")}, "b": {"car": Choice("car"), "dog": Choice("dog")}}
    [merged] = merge([one, other], mapping, Notes())
    assert merged.picture.boxes.xyxyn.tolist() == [HERE, THERE]
    assert (merged.picture.origins, merged.known) == (["a: auto", "b: dog"], {"car", "dog"})


@pytest.mark.parametrize("seed", range(5))
def test_videos_and_duplicates_never_straddle_a_split(seed):
    random = np.random.default_rng(seed)

    def glance(like=None, noise=4):
        pixels = (
            random.integers(20, 230, 256)
            if like is None
            else np.frombuffer(like, np.uint8) + random.normal(0, noise, 256)
        )
        return pixels.clip(0, 255).astype(np.uint8).tobytes()

    photos = [item(f"p{seed}{n}", "a", glance=glance(), split="val" if n % 3 else "train") for n in range(30)]
    copies = [item(f"c{seed}{n}", "b", glance=glance(own.glance), split="train") for n, own in enumerate(photos[:10])]
    frames = [item(f"f{seed}{n}", "c", glance=glance(), video=f"clip {n % 6}") for n in range(60)]
    stills = [item(f"s{seed}_0", "d", glance=glance())]
    for number in range(1, 40):
        stills.append(item(f"s{seed}_{number}", "d", glance=glance(stills[-1].glance if number % 8 else None, 16)))
    splits = {own.key: own.picture.split for own in split([*photos, *copies, *frames, *stills], Notes())}
    together = [
        *zip(photos, copies, strict=False),
        *(frames[n::6] for n in range(6)),
        *(stills[n : n + 8] for n in range(0, 40, 8)),
    ]
    assert all(len({splits[own.key] for own in group}) == 1 for group in together)
    assert all({splits[own.key] for own in group} == {"train", "val"} for group in (photos, frames, stills))


def test_each_label_gets_its_threshold_from_its_held_out_precision():
    random = np.random.default_rng(0)
    scores, labels = random.uniform(0.05, 0.99, 800), np.repeat(["modest", "boastful"], 400)
    right = random.random(800) < np.where(labels == "modest", scores**0.3, scores**4)
    curves = Curves.fit(["modest", "boastful", "untested"], Boxes.of([HERE] * 800, labels, scores), right)
    thresholds = {label: curves.score_for(label, ACCEPTED) for label in curves.shifts}
    assert thresholds["modest"] < thresholds["untested"] < thresholds["boastful"]
    assert all(right[(labels == label) & (scores >= thresholds[label])].mean() >= ACCEPTED for label in set(labels))


def test_peoples_boxes_are_never_doubled_and_doubtful_ones_wait_as_unknown():
    own, places = item("k", boxes=Boxes.of([HERE], ["car"]), known=["car"]), [HERE, THERE, ASKED, [0.5, 0, 0.7, 0.2]]
    found = fill(["car", "dog"], [own], {"k": Boxes.of(places, ["dog", "dog", "dog", "car"], [0.99, 0.99, 0.5, 0.99])})

    def outcome(*answers):
        [done], questions = complete(["car", "dog"], [own], found, answers)
        assert done.picture.boxes.xyxyn[0].tolist() == HERE
        return list(done.picture.origins[1:]), len(done.check.unknown), len(questions)

    assert outcome() == ([FILLED, AWAITING], 1, 1)
    assert outcome(Answer(key="k", asked=ASKED)) == ([FILLED], 0, 0)
    assert outcome(*[Answer(key="k", asked=ASKED, xyxyn=ASKED, label="dog")] * 2) == ([REVIEWED, FILLED], 0, 0)
    assert outcome(Answer(key="k", asked=ASKED, xyxyn=HERE, label="car")) == ([FILLED], 0, 0)


def test_a_review_in_files_is_answered_by_moving_them(tmp_path):
    image = write_set(tmp_path / "set", "coco", [0], car="car") / "images/0.jpg"
    items = {key: item(key, image=image) for key in "abcd"}
    questions = [Question(key=key, xyxyn=ASKED, label="../car", chance=0.5) for key in items]
    folder, review, labels = (
        tmp_path / "review",
        Review(questions={own.id: own for own in questions}),
        ["../car", "Big Dog"],
    )
    review_files.write_questions(folder, review, questions, items, no_progress)
    files = sorted((folder / "open").iterdir())
    (folder / "is big dog").mkdir()
    for path, answer in zip(files, ["right", "wrong", "is big dog"], strict=False):
        path.rename(folder / answer / path.name)
    review_files.read_answers(folder, review, labels)
    assert {own.key: own.label for own in review.all_answers()} == {"a": "../car", "b": "", "c": "Big Dog"}

    (folder / "right" / files[0].name).rename(files[0])
    review_files.read_answers(folder, review, labels)
    assert len(review.all_answers()) == 2
    (folder / "is big dog").rename(folder / "maybe")
    with pytest.raises(SalvError, match="named for no label"):
        review_files.read_answers(folder, review, labels)


def test_bad_input_is_refused_before_any_training(tmp_path, local_settings):
    data = write_set(tmp_path / "a", "voc", [0], car="car")
    for words, message in [
        ([data, data, "--out", tmp_path / "out"], "each once"),
        ([data, "--out", data], "exists already"),
        ([data / "images", "--out", tmp_path / "out"], "holds no annotations"),
    ]:
        assert message in run_salv(local_settings, "unify", *words, succeeds=False)
    assert not (tmp_path / "out").exists()


def test_two_sets_become_one_with_all_labels_everywhere(tmp_path, local_settings, weights, backbone, monkeypatch):
    for length in ("_SET_LENGTH", "_FILLING_LENGTH", "_FINAL_LENGTH", "_DEEP_LENGTH"):
        monkeypatch.setattr(union, length, 0.5)
    a = write_set(tmp_path / "<a>", "voc", range(20), car="Wagen", person="person")
    b = write_set(tmp_path / "b", "yolo", range(19, 40), car="0", drone="drone")
    out, said = tmp_path / "out", []
    context = Context(load_settings(home=local_settings["SALV_HOME"], weights=weights))

    def run(accepts):
        unify(context, [str(a), str(b)], Wishes(out, None, lambda lines: accepts, "coco", "files", None), said.extend)
        return open_dataset(out)

    def models():
        return {path: path.stat().st_mtime_ns for path in out.glob(".salv/union/models/*/*/weights.pt")}

    with pytest.raises(SalvError, match="not confirmed"):
        run(accepts=False)
    first = models()
    # Nothing is sure enough now, so that there is a review; and the run is cut short.
    failing = mock.patch.object(union.Union, "train", side_effect=MemoryError)
    with mock.patch.object(filling, "ACCEPTED", 1), failing, pytest.raises(MemoryError):
        run(accepts=True)
    assert first.items() < models().items()
    asked = sorted((out / "review/open").iterdir())
    asked[0].rename(out / "review/right" / asked[0].name)

    earlier, united = models(), run(accepts=False)
    assert earlier.items() < models().items()
    assert (sorted(united.labels), len(united.pictures)) == (["Wagen", "drone", "person"], 40)
    sources = {own["file"]: own for own in json.loads((out / "manifest.json").read_text())["images"]}
    whole = 0
    for picture in united.pictures:
        source = sources[picture.file_name]
        truth = scenes.renamed(
            scenes.scene(int(source["source"][7:-4]) + 19 * (source["set"] == "b"), SHOWN)[1], car="Wagen"
        )
        whole += scenes.agree(picture.boxes, truth, 0.5)
        theirs = picture.boxes[np.array([": " in origin for origin in picture.origins[: len(picture.boxes)]])]
        assert scenes.agree(theirs, scenes.only(truth, *theirs.labels), 0.999)
    assert whole >= 36
    assert [origin for own in united.pictures for origin in own.origins].count(REVIEWED) == 1
    page = (out / "report.html").read_text()
    assert "&lt;a&gt;" in page and "<a>" not in page and "mAP@0.5" in page and "data:image/jpeg" in page
    assert (out / "model/weights.onnx").exists()

    last = models()
    run(accepts=False)
    assert models() == last
