import json
import unicodedata

import numpy as np
import pytest
import supervision

from salv.backend.files_host import FilesHost
from salv.backend.sources import open_source
from salv.core.errors import SalvError
from salv.core.images import encode_jpeg
from salv.core.labels import Label
from tests import scenes
from tests.support import run_salv

LABELS = ["Car", "drone"]


def truth(number):
    return scenes.renamed(scenes.only(scenes.clip_frame(number)[1], "car", "drone"), car="Car")


def right_share(out):
    frames = scenes.read_annotations(out / "annotations.json")
    return np.mean([scenes.agree(frames[f"{number:06d}.jpg"], truth(number)) for number in range(120)])


def test_two_rounds_on_a_video(tmp_path, local_settings, clip):
    from ultralytics import YOLO

    out = tmp_path / "out"
    command = ["annotate", clip, "--labels", "Car, drone", "--out", out]
    assert "does not know drone" in run_salv(local_settings, *command, "--next", 5)
    first = scenes.read_annotations(out / "annotations.json")
    assert list(first) == [f"{number:06d}.jpg" for number in range(120)]
    assert scenes.agree(first["000040.jpg"], scenes.only(truth(40), "Car"))
    assert (out / "next.txt").read_text().split() == ["0", "119", "59", "89", "29"]

    quality = json.loads((out / "quality.json").read_text())
    assert (quality["audited"], quality["low"], quality["high"]) == (0, 0, 1)

    checked = {f"{number:06d}.jpg": truth(number) for number in (0, 119, 59, 89, 29)}
    command += ["--checked", scenes.write_checked(tmp_path / "checked.json", LABELS, checked)]
    assert "Training" in run_salv(local_settings, *command, "--next", 0)
    assert right_share(out) > 0.9
    assert (out / "next.txt").read_text() == ""
    assert scenes.agree(scenes.read_annotations(out / "annotations.json")["000059.jpg"], truth(59), 0.99999)
    coco = json.loads((out / "annotations.json").read_text())
    seen = {image["id"] for image in coco["images"] if image["checked"]}
    assert len(seen) == 5
    assert all(note["proposed"] == (note["image_id"] not in seen) for note in coco["annotations"])

    assert len({note["track_id"] for note in coco["annotations"]}) == 2

    again = run_salv(local_settings, *command, "--selector", "jsd")
    assert "Training" not in again
    assert "Detecting" not in again
    run_salv(local_settings, *command, "--no-tracking")
    assert "track_id" not in (out / "annotations.json").read_text()
    assert right_share(out) > 0.9
    assert YOLO(out / ".salv/models/1/weights.pt").names == dict(enumerate(LABELS))


@pytest.mark.usefixtures("backbone")
def test_slips_are_listed_and_left_as_they_are(tmp_path, local_settings, clip):
    checked = {f"{number:06d}.jpg": truth(number) for number in range(0, 120, 8)}
    checked["000040.jpg"] = scenes.renamed(truth(40), Car="drone")
    checked["000080.jpg"] = scenes.only(truth(80), "Car")
    out, path = tmp_path / "out", scenes.write_checked(tmp_path / "checked.json", LABELS, checked)
    command = ["annotate", clip, "--labels", "Car,drone", "--out", out, "--checked", path]
    assert "drone looks like Car" in run_salv(local_settings, *command)
    slips = {slip["link"]: slip for slip in json.loads((out / "slips.json").read_text())}
    found = {link: (slip["kind"], slip["suggested"]) for link, slip in slips.items()}
    assert found == {"000040.jpg": ("label", "Car"), "000080.jpg": ("missing box", "drone")}
    written = scenes.read_annotations(out / "annotations.json")
    assert all(scenes.agree(written[name], boxes, 0.99999) for name, boxes in checked.items())

    run_salv(local_settings, "dismiss", slips["000080.jpg"]["id"], "--out", out)
    run_salv(local_settings, *command)
    assert json.loads((out / "slips.json").read_text()) == [slips["000040.jpg"]]


def test_without_yolo_weights_resnet_learns_from_the_first_frames(tmp_path, clip, resnet):
    (tmp_path / "weights").mkdir()
    (tmp_path / "weights/yolo11n.pt.unavailable").touch()
    settings = {"SALV_HOME": tmp_path, "SALV_CLASSIFIER_WEIGHTS": resnet, "HF_HUB_OFFLINE": 1}
    checked = scenes.write_checked(tmp_path / "c.json", LABELS, {f"{n}.jpg": truth(n) for n in range(0, 120, 25)})
    run_salv(settings, "annotate", clip, "--labels", "Car,drone", "--out", tmp_path / "out", "--checked", checked)
    assert right_share(tmp_path / "out") > 0.8


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed, name in enumerate(["café.JPG", "a/1.jpg", "b/1.jpg", "b/2.jpeg"]):
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(encode_jpeg(scenes.scene(seed)[0]))
    (folder / "._café.JPG").write_bytes(b"resource fork")
    (folder / "notes.txt").write_text("not an image")
    return folder


def test_a_folder_of_images_gives_a_file_that_other_tools_open(tmp_path, local_settings, photos):
    run_salv(local_settings, "annotate", photos, "--labels", "person,car,truck", "--out", tmp_path, "--next", 9)
    frames = scenes.read_annotations(tmp_path / "annotations.json")
    assert scenes.agree(frames["b/2.jpeg"], scenes.scene(3)[1])
    assert sorted((tmp_path / "next.txt").read_text().splitlines()) == sorted(frames)
    dataset = supervision.DetectionDataset.from_coco(str(photos), str(tmp_path / "annotations.json"))
    assert [len(detections) for _, _, detections in dataset] == [3] * 4


@pytest.mark.parametrize(
    ("given_name", "meant"),
    [
        (unicodedata.normalize("NFD", "café.jpg"), "café.JPG"),
        ("C:\\data\\b\\1.jpg", "b/1.jpg"),
        ("./a/1.jpg", "a/1.jpg"),
        ("2.JPEG", "b/2.jpeg"),
    ],
)
def test_file_names_from_other_tools_find_their_images(photos, given_name, meant):
    source = open_source(photos)
    assert source.file_name(source.find(given_name)) == meant


@pytest.mark.parametrize(("name", "message"), [("1.jpg", "could be"), ("c/2.jpeg", "not among"), ("", "not among")])
def test_a_file_name_that_fits_no_one_image_is_refused(photos, name, message):
    with pytest.raises(SalvError, match=message):
        open_source(photos).find(name)


def checks_from(path, clip):
    return FilesHost(open_source(clip), [Label(name) for name in LABELS], path, path.parent).survey().checks


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_checked_file_as_people_save_it_means_the_same(tmp_path, clip, encoding):
    boxes = scenes.renamed(truth(7), Car="CAR ")
    path = scenes.write_checked(tmp_path / "c.json", ["drone", "CAR "], {"frames\\7.PNG": boxes}, size=(640, 480))
    path.write_text(json.dumps(json.loads(path.read_text()), indent=1), encoding, newline="\r\n")
    [(frame, check)] = checks_from(path, clip).items()
    assert (frame.number, check.labels) == (7, set(LABELS))
    assert scenes.agree(check.boxes, truth(7), 0.9999)


def test_crowds_and_unlisted_labels_are_unknown(tmp_path, clip):
    path = scenes.write_checked(tmp_path / "c.json", ["Car"], {"7.jpg": scenes.only(truth(7), "Car")})
    path.write_text(path.read_text().replace('"bbox"', '"iscrowd": 1, "bbox"'))
    [check] = checks_from(path, clip).values()
    assert (len(check.boxes), len(check.unknown), check.labels) == (0, 1, {"Car"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"7.jpg"', '"120.jpg"', "000119.jpg"),
        ('"8.jpg"', '"007.jpg"', "twice"),
        ('"drone"', '"bird"', "'bird'"),
        ('"image_id": 1', '"image_id": 5', "not listed"),
        ('"bbox": [', '"bbox": [NaN, ', "annotations.0.bbox"),
        ('"width": 320, "height": 240', '"width": 240, "height": 320', "turned"),
        ("}", "", "not valid JSON"),
    ],
)
def test_a_faulty_checked_file_is_refused_with_the_cause(tmp_path, clip, old, new, message):
    path = scenes.write_checked(tmp_path / "c.json", LABELS, {"7.jpg": truth(7), "8.jpg": truth(8)})
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(SalvError, match=message):
        checks_from(path, clip)


@pytest.mark.parametrize("content", [None, b"not a checkpoint"], ids=["missing", "damaged"])
def test_named_weights_that_cannot_be_read_are_an_error(tmp_path, clip, content):
    if content:
        (tmp_path / "mine.pt").write_bytes(content)
    settings = {"SALV_HOME": tmp_path, "SALV_WEIGHTS": tmp_path / "mine.pt"}
    assert "mine.pt" in run_salv(settings, "annotate", clip, "--labels", "car", "--out", tmp_path, succeeds=False)
    assert not (tmp_path / "annotations.json").exists()
