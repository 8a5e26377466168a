import numpy as np
import pytest

from benchmarks.annotator import Annotator, idf1, seconds_to
from benchmarks.clips import find_clips
from salv.core.boxes import Boxes
from salv.core.images import encode_jpeg
from salv.selectors.catalogue import selector_named
from salv.workflows.loop import Loop
from salv.workflows.policy import Policy
from tests import scenes


def write_sequence(images, labels, line, length=3):
    for folder in (images, labels.parent):
        folder.mkdir(parents=True)
    lines = []
    for number in range(length):
        pixels, boxes = scenes.clip_frame(number, length)
        (images / f"{number:06d}.jpg").write_bytes(encode_jpeg(pixels))
        lines += [line(number, row, *box) for row, box in enumerate(boxes.xyxyn * ((scenes.WIDTH, scenes.HEIGHT) * 2))]
    labels.write_text("\r\n".join([*lines, "", ""]))


def mot_line(number, row, x, y, right, bottom):
    return f"{number + 1},{row + 1},{x},{y},{right - x},{bottom - y}," + ["0,3,1", "1,1,1", "0,7,1"][row]


def test_mot_and_kitti_folders_are_read_as_they_are_published(tmp_path):
    def kitti_line(number, row, *box):
        return (
            f"{number} {[0, 1, -1][row]} {['Van', 'Pedestrian', 'DontCare'][row]} 0 0 0 {' '.join(map(str, box))} 1 1"
        )

    write_sequence(tmp_path / "training/image_02/0007", tmp_path / "training/label_02/0007.txt", kitti_line)
    write_sequence(tmp_path / "MOT16-02/img1", tmp_path / "MOT16-02/gt/gt.txt", mot_line)
    mot, kitti = find_clips(tmp_path)
    truth = scenes.clip_frame(2, 3)[1]
    assert scenes.agree(mot.truth[2].boxes, scenes.only(truth, "person"), 0.999)
    assert scenes.agree(kitti.truth[2].boxes, scenes.renamed(truth[:2], car="Vehicle", person="Pedestrian"), 0.999)
    assert np.allclose([mot.truth[2].unknown, kitti.truth[2].unknown], truth.xyxyn[2:])


def test_idf1_halves_when_two_tracks_swap_half_way():
    def frames(*ids):
        return [Boxes.of([(0, 0, 0.1, 0.1), (0.5, 0.5, 0.6, 0.6)], ["a", "a"], tracks=pair) for pair in ids]

    truth = frames(*[(1, 2)] * 4)
    assert [idf1(frames((7, 5), (7, 5), *[later] * 2), truth) for later in [(7, 5), (5, 7)]] == [1, 0.5]
    assert idf1(frames(*[(0, 0)] * 4), truth) == 0


def test_the_loop_audits_confirms_and_says_done(tmp_path, base, monkeypatch):
    write_sequence(tmp_path / "img1", tmp_path / "gt/gt.txt", mot_line, 100)
    [clip] = find_clips(tmp_path)
    annotator = Annotator(clip)
    loop = Loop(annotator, tmp_path / "loop", base, Policy(target_f1=0.9))
    monkeypatch.setattr(loop, "is_behind", lambda survey: False)
    rounds = list(annotator.play(loop, selector_named("auto"), [5, 25, 40, 45]))
    assert [own.estimate.audited for own in rounds] == [0, 0, 4, 19, 20]
    assert [own.estimate.state for own in rounds] == ["working", "working", "confirming", "done", "done"]
    assert rounds[-1].estimate.low <= rounds[-1].unchecked_f1
    assert rounds[-1].idf1 > 0.95
    assert seconds_to(0.95, rounds, clip.length) == pytest.approx(rounds[1].spent_s)
