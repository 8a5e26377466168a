import numpy as np
import pytest

from deploy.sample_clip import write_video
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.protocol import MOST_VIDEO_SECONDS
from salv.backend.label_studio.video_results import read_regions
from salv.core.boxes import Boxes
from salv.tracking.keyframes import boxes_on
from tests import scenes
from tests.label_studio.browser import drag, open_queue
from tests.label_studio.studio import boxes_of, video_config_of
from tests.support import eventually

# The clip has 120 frames at 15 a second, and the editor counts 24 unless told otherwise.
OWN_RATE, EDITOR_RATE = 15, 24
CONFIG = parse_config(video_config_of("car", "person", "drone"))


def truth(frame, *labels, rate=EDITOR_RATE):
    """Take a frame as the editor counts them, from 1."""
    return scenes.only(scenes.clip_frame((frame - 1) * OWN_RATE // rate)[1], *labels)


def shown(result, frame):
    return boxes_on([region.track for region in read_regions(result, CONFIG)], np.array([frame - 1]))[0]


def upload(project, *paths):
    files = [(f"{number}.mp4", (f"{number}.mp4", path.read_bytes())) for number, path in enumerate(paths)]
    return project.admin("POST", f"{project.path}/import?return_task_ids=true", files=files)["task_ids"]


def drawn_track(label, frames):
    keys = [(frame, *truth(frame, label).xyxyn[0] * 100) for frame in frames]
    sequence = [
        {"frame": f, "enabled": True, "x": x, "y": y, "width": r - x, "height": b - y} for f, x, y, r, b in keys
    ]
    value = {"labels": [label], "sequence": sequence}
    return {"id": "mine", "from_name": "box", "to_name": "video", "type": "videorectangle", "value": value}


def test_tracks_arrive_in_the_background_and_a_persons_key_frames_teach_the_next_video(new_project, clip, tmp_path):
    project = new_project(config=video_config_of("car", "drone"))
    write_video(tmp_path / "next.mp4", (scenes.clip_frame(number)[0] for number in range(60)))
    first, second = upload(project, clip, tmp_path / "next.mp4")
    project.connect()
    project.wait_for(tracked_videos=2)
    [prediction] = project.predictions(first)
    [region] = prediction["result"]
    assert (region["value"]["framesCount"], len(region["value"]["sequence"]) < 30) == (192, True)
    assert all(scenes.agree(shown([region], frame), truth(frame, "car")) for frame in range(1, 193))
    assert "has 15 frames a second, and the editor counts 24" in project.salv("status")
    assert "FAILED" not in project.salv("doctor", "--url", project.backend.url)
    assert "own Import" in project.salv("import", clip, succeeds=False)

    body = {"result": [region | {"origin": "prediction"}, drawn_track("drone", [1, 49, 97, 145, 191])], "lead_time": 1}
    project.admin("POST", f"/api/tasks/{first}/annotations/", body)
    project.wait_for(model=1, trained_on=5)
    checks = project.checks()
    assert sorted(frame.number for frame in checks) == [0, 30, 60, 90, 118]
    # The untouched car is neither truth nor background.
    assert all((check.boxes.labels.tolist(), check.labels) == (["drone"], {"drone"}) for check in checks.values())
    version = project.version()
    [newest] = eventually(lambda: [p for p in project.predictions(second) if p["model_version"] == version])
    assert scenes.agree(shown(newest["result"], 40), truth(40, "car", "drone"))

    project.admin("DELETE", f"/api/predictions/{prediction['id']}/")
    project.salv("export", "--out", tmp_path / "out", "--every", 20)
    entries = scenes.read_export(tmp_path / "out")
    assert len({(entry["source"], entry["split"]) for entry in entries}) == len({e["split"] for e in entries}) == 2
    assert {entry["status"] for entry in entries} == {"partly checked", "submitted", "proposed"}
    for entry in entries:
        assert scenes.agree(entry["found"], scenes.only(scenes.clip_frame(entry["frame"])[1], "car", "drone"))

    heir = new_project("car", "drone")
    assert "no trained model" in heir.connect("--from-project", 9999, succeeds=False)
    heir.connect("--from-project", project.id)
    assert "another project's model" in heir.salv("status")
    heir.salv("import", clip)
    assert scenes.agree(boxes_of(heir.next_task()["predictions"][0]["result"]), truth(1, "car", "drone"))


def test_a_slow_video_holds_no_request_and_its_tracks_come_later(new_project, clip, image_server, slow_files):
    """label-studio issue 8788."""
    project = new_project(config=video_config_of("car"))
    project.connect()
    slow_files["/slow.mp4"] = MOST_VIDEO_SECONDS + 3, clip.read_bytes()
    slow, broken = project.add(*({"video": f"http://{image_server}/{name}"} for name in ("slow.mp4", "1.jpg.txt")))
    project.retrieve(slow)
    assert project.predictions(slow) == []
    [prediction] = eventually(lambda: project.predictions(slow))
    assert scenes.agree(shown(prediction["result"], 100), truth(100, "car"))
    eventually(lambda: f"video of task {broken} can't be read" in project.salv("status"))
    assert project.predictions(broken) == []


# Where the red car's left edge is in the picture that the browser has decoded, as a share of its width.
CAR_ON_SCREEN = """() => {
    const video = document.querySelector("video"), canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
    const pen = canvas.getContext("2d");
    pen.drawImage(video, 0, 0);
    const row = pen.getImageData(0, 30, canvas.width, 1).data;
    for (let x = 0; x < canvas.width; x++) if (row[4 * x] - row[4 * x + 1] > 90) return x / canvas.width;
}"""
VIDEO_TAG = "Htx.annotationStore.selected.names.get('video')"


def go_to(page, frame):
    page.evaluate(f"frame => {VIDEO_TAG}.setFrame(frame)", frame)
    page.wait_for_function("!document.querySelector('video').seeking")
    page.wait_for_timeout(400)


@pytest.mark.parametrize("rate", [None, "10"])
def test_the_editor_and_salv_mean_the_same_frame(page, new_project, clip, tmp_path, rate):
    project, counted = new_project(config=video_config_of("car", rate=rate)), int(rate or EDITOR_RATE)
    upload(project, clip)
    project.connect()
    project.wait_for(tracked_videos=1)
    open_queue(page, project)
    page.wait_for_function(f"window.Htx?.annotationStore.selected?.regions.length && {VIDEO_TAG}.length > 1")
    assert page.evaluate(f"{VIDEO_TAG}.length") == 8 * counted
    for frame in (2, 9, 10, 33, 71, 41):
        go_to(page, frame)
        car = truth(frame, "car", rate=counted)
        # The car moves two pixels a frame.
        assert page.evaluate(CAR_ON_SCREEN) == pytest.approx(car.xyxyn[0, 0], abs=1.1 / scenes.WIDTH)
        box = page.evaluate("frame => Htx.annotationStore.selected.regions[0].getShape(frame)", frame)
        xyxyn = np.array([box["x"], box["y"], box["x"] + box["width"], box["y"] + box["height"]]) / 100
        assert scenes.agree(Boxes.of(xyxyn, ["car"]), car, 0.7)

    middle = xyxyn.reshape(2, 2).mean(0)
    for end in (middle, middle + np.array([0.02, 0])):
        drag(page, middle, end, picture_area(page))
    page.screenshot(path=tmp_path / "video.png")
    with page.expect_response(lambda reply: reply.request.method == "POST" and "/annotations" in reply.url):
        page.get_by_label("Submit current annotation").click()
    project.wait_for(checked=1)
    [(frame, check)] = project.checks().items()
    assert frame.number == 40 * OWN_RATE // counted
    assert check.boxes.xyxyn[0, 0] == pytest.approx(xyxyn[0] + 0.02, abs=0.006)


def picture_area(page):
    """The editor centres the picture on a wider canvas."""
    canvas = page.locator("canvas").first.bounding_box()
    scale = page.evaluate(f"{VIDEO_TAG}.ref.current.zoom")
    width, height = scenes.WIDTH * scale, scenes.HEIGHT * scale
    left, top = canvas["x"] + (canvas["width"] - width) / 2, canvas["y"] + (canvas["height"] - height) / 2
    return {"x": left, "y": top, "width": width, "height": height}
