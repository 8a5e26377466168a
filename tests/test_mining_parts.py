from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from deploy.sample_clip import write_video
from salv.core.boxes import Boxes, iou
from salv.core.errors import SalvError
from salv.core.frames import Check
from salv.core.live import address_of
from salv.core.recording import Recording
from salv.core.samples import with_neighbours
from salv.core.video import Video
from salv.core.zones import parse_zones
from salv.selectors.motion import View, flow_regions, moving_pixels, regions_in
from salv.selectors.movers import Movers
from salv.selectors.scenes import grey_of, ssim
from salv.selectors.shapes import find_shapes
from salv.workflows.mining.collection import Budget, Collection
from salv.workflows.mining.dismissals import Dismissals
from salv.workflows.mining.finds import Find, Subject, scene_of
from tests import footage, scenes


@given(st.integers(0, 1000), st.integers(7, 40), st.integers(0, 60))
def test_ssim_is_scikit_images(seed, side, noise):
    random = np.random.default_rng(seed)
    one = random.integers(0, 190, (side, 30), np.uint8)
    other = one + random.integers(0, noise + 1, one.shape, np.uint8)
    assert ssim(one, other) == pytest.approx(structural_similarity(one, other), abs=1e-3)


@given(st.lists(st.integers(0, 5), max_size=30), st.integers(0, 6))
def test_each_item_comes_once_with_exactly_its_neighbours(steps, span):
    items = list(enumerate(np.cumsum(steps).tolist()))
    expected = [(item, [other for other in items if abs(other[1] - item[1]) <= span]) for item in items]
    assert list(with_neighbours(iter(items), lambda item: item[1], span)) == expected


@pytest.mark.parametrize("suffix", ["mp4", "mkv", "avi", "ts"])
def test_samples_have_the_numbers_that_frames_are_read_by(tmp_path, suffix):
    path = tmp_path / f"clip.{suffix}"
    write_video(path, (scenes.clip_frame(number)[0] for number in range(120)))
    samples = {sample.number: sample.pixels() for sample in Recording(path).samples(0.5)}
    assert len(samples) >= 15
    for number, pixels in Video(path).read(samples):
        assert abs(pixels.astype(int) - samples[number]).mean() < 0.5
    assert [sample.number for sample in Recording(path).samples(0.5, 50)] == [n for n in samples if n >= 50]


def test_a_turned_recording_is_sampled_upright(tmp_path):
    with av.open(str(path := tmp_path / "turned.mp4"), "w") as container:
        stream = container.add_stream("libx264", 10, width=scenes.WIDTH, height=scenes.HEIGHT)
        stream.set_display_rotation(90)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(scenes.scene(0)[0], format="rgb24")))
        container.mux(stream.encode())
    [sample], [(_, pixels)] = Recording(path).samples(0), Video(path).read([0])
    assert sample.size == (scenes.HEIGHT, scenes.WIDTH) and sample.pixels(160).shape == (160, 120, 3)
    assert abs(pixels.astype(int) - sample.pixels()).mean() < 1


def regions_among(pictures):
    views = [View.of(pixels) for pixels in pictures]
    return regions_in(moving_pixels(views[0], views[1:]))


def test_motion_is_where_a_thing_is_and_not_where_it_was():
    pictures, boxes = zip(*(scenes.draw([("car", left, 90, 40, 40)]) for left in (140, 20, 260, 80, 200)), strict=True)
    assert (iou(regions_among(pictures), boxes[0].xyxyn) > 0.8).tolist() == [[True]]
    textured = footage.landscape(scenes.WIDTH)
    moved = textured.copy()
    moved[90:150, 104:164] = textured[90:150, 100:160]
    assert iou(flow_regions(moved, textured), np.array([[104 / 320, 90 / 240, 164 / 320, 150 / 240]])).max() > 0.5


@pytest.mark.parametrize(
    "change",
    [
        lambda pixels, n: (pixels * (0.6 + 0.1 * n)).astype(np.uint8),
        lambda pixels, n: (pixels * np.linspace(1, 1 - 0.1 * n, scenes.WIDTH)[:, None]).astype(np.uint8),
        lambda pixels, n: np.random.default_rng(n).normal(pixels, 12).clip(0, 255).astype(np.uint8),
        lambda pixels, n: cv2.warpAffine(pixels, np.add(np.eye(2, 3), [0, 0, n > 0]), (320, 240), borderMode=1),
        lambda pixels, n: footage.landscape(scenes.WIDTH, seed=n % 2),
    ],
    ids=["exposure", "shadow", "noise", "shake", "cut"],
)
def test_this_is_no_motion(change):
    assert len(regions_among([change(footage.landscape(scenes.WIDTH), n) for n in range(5)])) == 0


@pytest.mark.parametrize(
    ("place", "travels"),
    [(lambda t: 0.1 + 0.05 * t, True), (lambda t: 0.1 + 0.01 * t, True), (lambda t: 0.5 + 0.03 * np.sin(2 * t), False)],
    ids=["brisk", "slow", "swaying"],
)
def test_only_what_gets_somewhere_has_travelled(place, travels):
    movers = Movers()
    seen = {
        movers.follow(t, np.array([[place(t), 0.4, place(t) + 0.06, 0.5]]), np.zeros(1))[0] for t in np.arange(24) / 2
    }
    assert [mover.has_travelled for mover in seen] == [travels]


def test_each_shape_is_found_once_by_its_name():
    pixels = np.full((240, 480, 3), 90, np.uint8)
    cv2.fillPoly(pixels, [np.array([[20, 120], [100, 120], [60, 50]])], (250, 250, 250))
    cv2.rectangle(pixels, (130, 60), (190, 120), (250, 250, 250), -1)
    cv2.rectangle(pixels, (220, 70), (320, 120), (0, 0, 0), -1)
    cv2.circle(pixels, (400, 90), 35, (250, 250, 250), -1)
    cv2.line(pixels, (20, 200), (400, 180), (250, 250, 250), 3)
    found = find_shapes(grey_of(pixels))
    assert found.labels[found.xyxyn[:, 0].argsort()].tolist() == ["triangle", "square", "rectangle", "circle"]


def test_zones_are_in_pixels_or_per_cent():
    zones = parse_zones(["0,0,100,50", " 50%; 50%; 900; 100% ", "none"], (400, 200))
    assert zones.tolist() == [[0, 0, 0.25, 0.25], [0.5, 0.5, 1, 1]]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1,2,3", "takes left,top,right,bottom"),
        ("0,0,nan,4", "takes left,top,right,bottom"),
        ("300,100,50,50", "ends before it starts"),
        ("0,0,0.5,0.5", "or add %"),
        ("500,0,600,50", "covers nothing"),
    ],
)
def test_an_unclear_zone_is_refused(text, cause):
    with pytest.raises(SalvError, match=cause):
        parse_zones([text], (400, 200))


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://me:hunter2@cam/1",
        "rtsp://me:a@hunter2@cam:554/1",
        "rtsp://me:hunter2/x@cam/1",
        "rtsp://me:12#hunter2@cam/1",
        "rtsp://cam/user=me&password=hunter2",
        "http://cam/video?password=a@hunter2",
        "rstp://me:hunter2@cam/1",
        "me:hunter2@cam/1",
        "rtsp://me:hunter2",
    ],
)
def test_an_address_never_shows_its_password(address):
    try:
        shown = repr(address_of(address))
    except SalvError as error:
        shown = f"{error} {error.__cause__}"
    assert "hunter2" not in shown and ("name='cam-" in shown or "not clear" in shown)


def find_of(number, pixels, *subjects, worth=1):
    fields = {"source": "", "number": number, "seconds": 0, "size": (320, 240), "why": "", "worth": worth}
    return Find(name=f"{number}.jpg", scene=scene_of(pixels), subjects=list(subjects), **fields)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=25), st.integers(1, 12))
def test_a_collection_keeps_its_budget_of_different_scenes(tmp_path_factory, seeds, frames):
    collection = Collection(tmp_path_factory.mktemp("collection"))
    for number, seed in enumerate(seeds):
        collection.offer(find_of(number, footage.landscape(320, seed)), Budget(frames), lambda find: b"")
    kept = collection.settle()
    assert len({seeds[find.number] for find in kept}) == len(kept) == min(frames, len(set(seeds)))
    assert {path.name for path in collection.out.glob("images/*")} == {find.name for find in kept}
    assert Collection(collection.out).record.finds == kept


def test_over_the_budget_the_lesser_of_two_alike_goes(tmp_path):
    collection, view = Collection(Path(tmp_path)), footage.landscape(1280)
    for number, (left, worth) in enumerate([(0, 1), (20, 1.5), (900, 1)]):
        collection.offer(find_of(number, view[:, left : left + 320], worth=worth), Budget(2), lambda find: b"")
    assert [find.number for find in collection.settle()] == [1, 2]


def test_a_look_that_someone_boxed_outweighs_a_dismissal():
    pixels, boxes = scenes.draw([("drone", 20, 20, 40, 40), ("drone", 200, 20, 40, 40), ("truck", 90, 150, 40, 40)])
    one, twin, other = (Subject.of(pixels, np.ones((240, 320)), box) for box in boxes.xyxyn)
    finds, labels = [find_of(0, pixels, one), find_of(1, pixels, twin)], frozenset(["drone"])
    checks = {"0.jpg": Check(Boxes.of(), labels)}
    assert Dismissals.of(finds, checks).cover([twin, other]).tolist() == [True, False]
    assert not Dismissals.of(finds, checks | {"1.jpg": Check(boxes, labels)}).cover([one, twin]).any()
    assert not Dismissals.of(finds, {"0.jpg": Check(Boxes.of(), labels, boxes.xyxyn)}).cover([twin]).any()
