import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from salv.core.boxes import Boxes
from salv.core.images import encode_jpeg
from salv.core.video import Video
from salv.workflows.export import split_by_media
from tests import scenes
from tests.support import run_salv

LABELS = ["car", "drone"]
CHECKED = (0, 29, 59, 89, 119)


def truth(number):
    return scenes.only(scenes.clip_frame(number)[1], *LABELS)


@pytest.fixture(scope="module")
def run(tmp_path_factory, local_settings, clip):
    folder = tmp_path_factory.mktemp("run")
    checked = scenes.write_checked(folder / "c.json", LABELS, {f"{number}.jpg": truth(number) for number in CHECKED})
    run_salv(
        local_settings, "annotate", clip, "--labels", "car,drone", "--out", folder, "--checked", checked, "--preview"
    )
    checked.unlink()
    return folder


def test_an_export_opens_in_ultralytics_with_both_forms_of_the_model(run, local_settings, tmp_path):
    import openvino
    from ultralytics import YOLO
    from ultralytics.data.dataset import YOLODataset

    out = tmp_path / "data set"
    assert "val is the training set" in run_salv(local_settings, "export", run, "--out", out, "--preview")
    entries = scenes.read_export(out)
    assert [entry["frame"] for entry in entries] == list(range(120))
    assert tuple(entry["frame"] for entry in entries if entry["status"] == "checked") == CHECKED
    assert all(entry["proposed_boxes"] == entry["boxes"] * (entry["status"] == "proposed") for entry in entries)
    assert np.mean([scenes.agree(entry["found"], truth(entry["frame"])) for entry in entries]) > 0.9
    assert scenes.agree(entries[29]["found"], truth(29), 0.9999)
    assert scenes.agree(
        scenes.read_annotations(out / "annotations.json")[entries[40]["file"]], entries[40]["found"], 0.99
    )

    description = yaml.safe_load((out / "data.yaml").read_text())
    dataset = YOLODataset(img_path=str(out / description["train"]), data=description, augment=False)
    assert sum(len(label["cls"]) for label in dataset.labels) == sum(entry["boxes"] for entry in entries)
    [result] = YOLO(out / "model/weights.pt").predict(out / entries[40]["file"], conf=0.5)
    assert scenes.agree(Boxes.of(result.boxes.xyxyn, [LABELS[int(kind)] for kind in result.boxes.cls]), truth(40))
    picture = scenes.clip_frame(40)[0][:224].transpose(2, 0, 1)[None] / np.float32(255)
    [cells] = openvino.Core().compile_model(out / "model/weights.onnx", "CPU")(picture)[0]
    assert cells[:2, cells[4].argmax()] == pytest.approx((120, 32), abs=8)
    assert [Video(path).length for path in (out / "previews").iterdir()] == [120]


def test_the_preview_keeps_time_and_shows_the_boxes(run, clip):
    preview, source = Video(run / "preview.mp4"), Video(clip)
    assert np.allclose(preview.times, source.times, atol=0.001)
    [(_, drawn)], [(_, plain)] = preview.read([40]), source.read([40])
    changed = np.abs(drawn.astype(int) - plain).max(2) > 40
    # Beside the drone itself, the outline may have the drone's colour.
    assert changed[np.r_[173:182, 206:215], 95:106].any(1).mean() > 0.7
    assert not changed[70:150].any()


def test_fewer_frames_can_be_chosen_and_nothing_is_overwritten(run, local_settings, tmp_path):
    run_salv(local_settings, "export", run, "--out", tmp_path / "a", "--every", 50, "--remove-seconds", 3600)
    assert all(entry["boxes"] == 2 for entry in scenes.read_export(tmp_path / "a"))
    assert [entry["frame"] for entry in scenes.read_export(tmp_path / "a")] == sorted({*CHECKED, 50, 100})
    run_salv(local_settings, "export", run, "--out", tmp_path / "b", "--checked-only")
    assert "exists already" in run_salv(local_settings, "export", run, "--out", tmp_path / "b", succeeds=False)
    assert tuple(entry["frame"] for entry in scenes.read_export(tmp_path / "b")) == CHECKED
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]


def test_labels_that_no_model_knows_are_not_exported_as_background(local_settings, clip, tmp_path):
    run_salv(local_settings, "annotate", clip, "--labels", "car,drone", "--out", tmp_path)
    assert "drone" in run_salv(local_settings, "export", tmp_path, "--out", tmp_path / "out", succeeds=False)
    assert not (tmp_path / "out").exists()


def test_a_frame_checked_for_some_labels_gets_proposals_for_the_others(local_settings, tmp_path):
    for seed, name in enumerate(["a/=1.JPG", "b/=1.jpg", "b/-.jpg"]):
        (tmp_path / "photos" / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / "photos" / name).write_bytes(encode_jpeg(scenes.scene(seed)[0]))
    checked = scenes.write_checked(tmp_path / "c.json", ["person"], {"a/=1.JPG": Boxes.of()})
    command = ["annotate", tmp_path / "photos", "--labels", "person,car", "--out", tmp_path / "run"]
    run_salv(local_settings, *command, "--checked", checked)
    run_salv(local_settings, "export", tmp_path / "run", "--out", tmp_path / "out")
    entries = {entry["source"]: entry for entry in scenes.read_export(tmp_path / "out")}
    assert (entries["a/=1.JPG"]["status"], entries["a/=1.JPG"]["found"].labels.tolist()) == ("partly checked", ["car"])
    assert len({entry["file"].casefold() for entry in entries.values()}) == 3
    assert {entry["split"] for entry in entries.values()} == {"train", "val"}

    (tmp_path / "photos/a/=1.JPG").write_bytes(encode_jpeg(scenes.scene(9)[0]))
    assert "has changed" in run_salv(
        local_settings, "export", tmp_path / "run", "--out", tmp_path / "x", succeeds=False
    )


@given(st.lists(st.integers(1, 5000), min_size=2, max_size=30))
def test_two_clips_or_more_fill_both_splits(sizes):
    named = {str(place): size for place, size in enumerate(sizes)}
    assert split_by_media(named, {"1": 3})["1"] == "train"
    splits = split_by_media(named, {})
    assert 0 < sum(size for place, size in enumerate(sizes) if splits[str(place)] == "val") <= sum(sizes) / 2


def test_a_fifth_of_loose_images_is_for_validation():
    assert list(split_by_media(dict.fromkeys(map(str, range(100)), 1), {}).values()).count("val") == 20
