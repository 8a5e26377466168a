import io
import json
import unicodedata

import numpy as np
import pytest
import supervision
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from supervision.metrics import MeanAveragePrecision

from salv.backend.files_host import FilesHost
from salv.backend.sources import open_source
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.frames import Check, Sighting
from salv.core.images import encode_jpeg
from salv.core.labels import Label
from salv.core.precision import precisions
from salv.corpus.dataset import open_dataset
from salv.corpus.formats import FORMATS
from salv.corpus.picture import Picture
from tests import scenes
from tests.support import SHARED, needs_shared, run_salv

LABELS = ["car", 'ñ <&> "x", y', "no", "007"]
JPEG = encode_jpeg(np.zeros((100, 200, 3), np.uint8))
# What each format can hold, besides labels and boxes.
HOLDS = {
    "coco": {"tracks", "scores", "checked", "origins", "crowds"},
    "voc": {"tracks", "scores", "checked", "origins", "crowds"},
    "cvat": {"tracks", "scores", "checked", "origins"},
    "labelme": {"tracks", "scores", "checked", "origins"},
    "label-studio": {"tracks", "scores", "checked", "origins"},
    "mot": {"tracks", "scores", "crowds"},
    "yolo": set(),
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def boxes_in(data):
    return {
        own.file_name: [(mark.label, *np.round(mark.xyxy, 1).tolist()) for mark in own.marks()] for own in data.pictures
    }


def noted(data, words):
    [line] = [line for line in data.notes if words in line]
    return int(line.split(": ")[1].split()[0])


def voc(*boxes, name="a.jpg", size=(200, 100)):
    sides = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{label}</name><bndbox>{sides.format(*box)}</bndbox></object>" for label, *box in boxes
    )
    stated = "<size><width>{}</width><height>{}</height></size>".format(*size)
    return f"<annotation><filename>{name}</filename><path>C:\\old\\{name}</path>{stated}{objects}</annotation>"


@st.composite
def pictures(draw):
    place = st.tuples(st.integers(0, 600), st.integers(0, 600), st.integers(20, 400), st.integers(20, 400))
    row = st.tuples(place, st.sampled_from(LABELS), st.integers(0, 9), st.none() | st.integers(1, 99), st.booleans())
    found = []
    for number in range(draw(st.integers(1, 3))):
        rows = sorted(draw(st.lists(row, min_size=1, max_size=4, unique_by=lambda row: row[0])), key=lambda row: row[4])
        xyxyn = [np.array([x, y, x + w, y + h]) / 1000 for (x, y, w, h), *_ in rows]
        scores = [1 if score is None or crowd else score / 100 for *_, score, crowd in rows]
        both = Boxes.of(xyxyn, [row[1] for row in rows], scores, [row[2] for row in rows])
        count = sum(not row[4] for row in rows)
        origins = [f"set: {place}" for place in range(len(rows))]
        own = Picture(
            f"images/val/ä {number}.jpg",
            200,
            100,
            both[:count],
            draw(st.booleans()),
            both.scores[:count] < 1,
            both[count:],
            origins,
            split="val",
        )
        found.append(own)
    return found


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=25)
@given(written=pictures())
def test_all_that_a_format_can_hold_survives_a_round_trip(tmp_path_factory, kind, written):
    folder = write(tmp_path_factory.mktemp(kind), {own.file_name: JPEG for own in written})
    FORMATS[kind].write_into(folder, LABELS, written)
    data = open_dataset(folder)
    assert data.format == kind
    for before, after in zip(written, data.pictures, strict=True):
        holds = HOLDS[kind]
        assert after.boxes.labels.tolist() == before.boxes.labels.tolist()
        assert np.allclose(after.boxes.xyxyn, before.boxes.xyxyn, atol=1e-4)
        assert after.split == "val" or kind == "mot"
        assert "tracks" not in holds or after.boxes.tracks.tolist() == before.boxes.tracks.tolist()
        assert "scores" not in holds or np.allclose(after.boxes.scores, before.boxes.scores)
        assert "scores" not in holds or after.proposed.tolist() == before.proposed.tolist()
        assert "checked" not in holds or after.checked == before.checked
        assert (
            "origins" not in holds
            or after.origins[: len(after.boxes)] == before.origins[: len(before.boxes)]
            or not len(after.boxes)
        )
        assert np.allclose(after.crowds.xyxyn, before.crowds.xyxyn if "crowds" in holds else np.zeros((0, 4)))


def test_other_tools_open_what_is_written(tmp_path):
    boxes = Boxes.of([(0.1, 0.2, 0.5, 0.8)], ["car"])
    own = [Picture("images/a.jpg", 200, 100, boxes, True, np.zeros(1, bool))]
    write(tmp_path, {"images/a.jpg": JPEG})
    for kind in FORMATS:
        FORMATS[kind].write_into(tmp_path, ["car"], own)
    assert [note["bbox"] for note in COCO(tmp_path / "annotations.json").imgToAnns[1]] == [[20, 20, 80, 60]]
    for data in (
        supervision.DetectionDataset.from_pascal_voc(str(tmp_path / "images"), str(tmp_path / "voc")),
        supervision.DetectionDataset.from_yolo(
            str(tmp_path / "images"), str(tmp_path / "labels"), str(tmp_path / "data.yaml")
        ),
    ):
        assert np.allclose(data[0][2].xyxy, [[20, 20, 100, 80]], atol=1)
    assert sum("same boxes" in note for note in open_dataset(tmp_path).notes) == 5


def test_a_video_becomes_ended_tracks_in_cvat_xml_and_comes_back(tmp_path, clip):
    def frame(number):
        boxes = Boxes.of([(0.1, 0.2, 0.5, 0.8)], ["car"], [0.5], [4]) if number in (1, 2, 5) else Boxes.of()
        return Picture(f"{number:06d}.jpg", 320, 240, boxes, False, np.ones(len(boxes), bool), video="v", frame=number)

    text = FORMATS["cvat"].write_into(tmp_path, ["car"], [frame(n) for n in range(120)]).read_text()
    assert (text.count("<track"), text.count('outside="1"')) == (1, 2)
    data = open_dataset(write(tmp_path, {"v.mp4": clip.read_bytes()}))
    assert [(own.frame, own.boxes.tracks.tolist(), own.boxes.scores.tolist()) for own in data.pictures] == [
        (number, [1], [0.5]) for number in (1, 2, 5)
    ]


def test_yolo_as_people_keep_it(tmp_path):
    files = {
        "data.yaml": "\ufefftrain: /somewhere/else\r\nnames:\r\n  0: no\r\n  5: car\r\n",
        "train/images/A.JPG": JPEG,
        "train/labels/a.txt": "\ufeffc x y w h\r\n\r\n5\t0,5\t0,5\t0,2\t0,4\r\n0 1 0.5 0.2 0.4\r\n5 0.3 0.3 0 0.1\r\n",
        "valid/images/A.JPG": JPEG,
        "valid/labels/a.txt": "5 0.1 0.1 0.3 0.1 0.2 0.6\n5 0.1 0.1 0.3 0.1 0.2 0.6",
        "valid/images/empty.jpg": JPEG,
        "valid/labels/empty.txt": "",
        "valid/images/unlabelled.jpg": JPEG,
        "valid/labels/lost.txt": "0 0.5 0.5 0.1 0.1",
    }
    data = open_dataset(write(tmp_path, files))
    assert boxes_in(data) == {
        "train/images/A.JPG": [("car", 80, 30, 120, 70), ("no", 180, 30, 200, 70)],
        "valid/images/A.JPG": [("car", 20, 10, 60, 60)],
        "valid/images/empty.jpg": [],
        "valid/images/unlabelled.jpg": [],
    }
    assert [(own.split, own.checked) for own in data.pictures] == [
        ("train", True),
        *[("val", True)] * 2,
        ("val", False),
    ]
    for words in ("no area", "cut to", "listed twice", "image is missing", "without a label file", "Title lines"):
        assert noted(data, words) == 1


def test_voc_with_stale_names_and_sizes(tmp_path):
    exif, turned = Image.Exif(), io.BytesIO()
    exif[274] = 6
    Image.new("RGB", (200, 100)).save(turned, "JPEG", exif=exif)
    files = {
        unicodedata.normalize("NFD", "café.JPG"): JPEG,
        "café.xml": "\ufeff" + voc(("Car", 10, 10, 50, 50), ("car ", 90, 60, 70, 20), name="old name.png", size=(0, 0)),
        "shrunk.jpg": JPEG,
        "shrunk.xml": voc(("car", 200, 100, 400, 200), size=(400, 200)),
        "wrong.jpg": JPEG,
        "wrong.xml": voc(("car", 100, 50, 200, 100), size=(640, 480)),
        "turned.jpg": turned.getvalue(),
        "turned.xml": voc(("car", 0, 0, 40, 10)),
        "broken.jpg": JPEG,
        "broken.xml": "<annotation><object>",
    }
    data = open_dataset(write(tmp_path, files))
    assert list(boxes_in(data).values()) == [
        [("Car", 10, 10, 50, 50), ("Car", 70, 20, 90, 60)],
        [("Car", 100, 50, 200, 100)],
        [("Car", 90, 0, 100, 40)],
        [("Car", 100, 50, 200, 100)],
        [],
    ]
    assert not data.pictures[-1].checked
    assert noted(data, "can't be read") == noted(data, "scaled to fit") == noted(data, "fit as they are") == 1


def test_coco_with_gaps_in_ids_and_one_name_in_two_splits(tmp_path):
    def coco(left):
        notes = [{"image_id": image, "category_id": 90, "bbox": [left, 10, 20, 20]} for image in (17, 4)]
        images = [{"id": 17, "file_name": "1.jpg"}]
        return json.dumps({"images": images, "categories": [{"id": 90, "name": "car"}], "annotations": notes})

    files = {"train2017/1.jpg": JPEG, "val2017/1.jpg": JPEG}
    files |= {"annotations/instances_train2017.json": coco(5), "annotations/instances_val2017.json": coco(50)}
    data = open_dataset(write(tmp_path, files))
    assert boxes_in(data) == {"train2017/1.jpg": [("car", 5, 10, 25, 30)], "val2017/1.jpg": [("car", 50, 10, 70, 30)]}
    assert noted(data, "image that is not listed") == 2
    assert list(boxes_in(open_dataset(tmp_path / "annotations/instances_val2017.json"))) == ["val2017/1.jpg"]


def test_mot_with_an_empty_cell_shifts_no_column(tmp_path):
    rows = "frame,id,x,y,w,h\n1,1,,20,30,40,1,1,1\n1, 2, 100, 20, 30, 40, 1, -1, -1, -1\n2;2;10,5;20;30;40;1;1;1\n"
    data = open_dataset(write(tmp_path, {"gt/gt.txt": rows, "img1/000001.jpg": JPEG, "img1/000002.jpg": JPEG}))
    assert list(boxes_in(data).values()) == [[("person", 100, 20, 130, 60)], [("person", 10.5, 20, 40.5, 60)]]
    assert ([own.checked for own in data.pictures], noted(data, "no box")) == ([False, True], 1)


def test_no_entity_is_expanded_and_no_path_leads_outside(tmp_path):
    write(tmp_path, {"secret.jpg": JPEG, "secret.txt": "SECRET"})
    entity = f'<!DOCTYPE a [<!ENTITY e SYSTEM "file://{tmp_path}/secret.txt">]>' + voc(("&e;", 1, 1, 9, 9))
    with pytest.raises(SalvError, match="entities"):
        open_dataset(write(tmp_path / "entity", {"a.jpg": JPEG, "a.xml": entity}))
    names = ["own.jpg", "../secret.jpg", str(tmp_path / "secret.jpg"), "link.jpg", "folder/secret.jpg"]
    images = [{"id": number, "file_name": name} for number, name in enumerate(names)]
    folder = write(tmp_path / "set", {"own.jpg": JPEG, "a.json": json.dumps({"images": images, "categories": []})})
    (folder / "link.jpg").symlink_to(tmp_path / "secret.jpg")
    (folder / "folder").symlink_to(tmp_path)
    data = open_dataset(folder)
    assert (list(boxes_in(data)), noted(data, "lead outside"), noted(data, "is missing")) == (["own.jpg"], 2, 4)


@pytest.mark.parametrize("kind", FORMATS)
def test_annotate_writes_each_format_and_takes_it_back_as_checked(tmp_path, clip, kind):
    source, labels = open_source(clip), [Label("car"), Label("person"), Label("drone")]
    truth = {frame: scenes.clip_frame(frame.number)[1] for frame in source.frames}
    FilesHost(source, labels, None, tmp_path, kind).show(
        {}, lambda frames: {f: Sighting(truth[f], 0, 0) for f in frames}
    )
    checks = FilesHost(source, labels, tmp_path, tmp_path / "out").survey().checks
    assert checks.keys() == truth.keys()
    assert all(scenes.agree(checks[frame].boxes, boxes, 0.99) for frame, boxes in truth.items())


def test_annotate_never_replaces_the_files_that_a_person_corrected(tmp_path, local_settings, clip):
    command = ["annotate", clip, "--labels", "car", "--out", tmp_path, "--format", "Pascal VOC"]
    run_salv(local_settings, *command)
    assert len(list((tmp_path / "voc").glob("*.xml"))) == 120
    assert "would overwrite" in run_salv(local_settings, *command, "--checked", tmp_path / "voc", succeeds=False)


def test_two_images_that_would_share_a_file_are_refused_before_any_is_written(tmp_path):
    own = [Picture(name, 200, 100, Boxes.of(), True, np.zeros(0, bool)) for name in ("b.jpg", "a.jpg", "A.png")]
    with pytest.raises(SalvError, match="would share"):
        FORMATS["yolo"].write_into(tmp_path, ["car"], own)
    assert list(tmp_path.iterdir()) == []


@needs_shared
def test_the_shared_data_sets_open_as_they_are():
    sets = [open_dataset(SHARED / "data/images" / name) for name in ("cards", "coco128", "voc100")]
    counts = [(len(data.pictures), sum(len(own.boxes) for own in data.pictures)) for data in sets]
    assert counts == [(363, 670), (128, 929), (100, 273)]
    assert ["same boxes" in note for note in sets[2].notes] == [True] * 3


def test_average_precision_is_that_of_supervision():
    random, pairs = np.random.default_rng(0), []
    for seed in range(30):
        truth = scenes.scene(seed)[1]
        twice = Boxes.join([truth, truth])
        labels = np.where(random.random(6) < 0.8, twice.labels, "car")
        found = Boxes.of(twice.xyxyn + random.normal(0, 0.03, (6, 1)), labels, random.random(6))
        pairs.append((found, Check(truth, frozenset(scenes.KNOWN))))

    def converted(boxes):
        return supervision.Detections(
            boxes.xyxyn * 1000, None, boxes.scores, np.array([*map(scenes.KNOWN.index, boxes.labels)])
        )

    theirs = MeanAveragePrecision().update([converted(f) for f, _ in pairs], [converted(c.boxes) for _, c in pairs])
    assert np.mean(list(precisions(pairs).values())) == pytest.approx(theirs.compute().map50, abs=0.002)
