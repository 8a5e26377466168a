import json
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import cv2
import numpy as np
import pytest

from benchmarks.camera import MEDIAMTX, PASSWORD, Camera
from benchmarks.long_footage import disturbed
from deploy.servers import SALV
from salv.backend.mine import command
from salv.backend.settings import load_settings
from salv.core import live
from salv.core.images import encode_jpeg, read_image
from salv.core.progress import no_progress
from salv.core.video import Video
from salv.corpus.dataset import open_dataset
from salv.selectors.scenes import grey_of, sharpness
from salv.workflows.exclusions import Exclusions
from salv.workflows.mining.collection import Collection
from salv.workflows.mining.watch import Method
from tests import scenes
from tests.footage import RATE, crossing, film, frame_at, mined, pan, seconds_of
from tests.support import environment, eventually, run_salv

CAR, DRONE, HIGH_DRONE = crossing("car", 1, 170), crossing("drone", 9, 170), crossing("drone", 18, 20, (30, 30))


@pytest.fixture
def mine(local_settings, base, tmp_path):
    def run(*words, **options):
        return run_salv(local_settings, "mine", *words, "--out", tmp_path / "out", **options)

    run.out = tmp_path / "out"
    return run


@pytest.fixture(scope="module")
def gate(tmp_path_factory):
    parked = lambda now: [("car", 130, 90, 50, 40)]  # noqa: E731
    return film(tmp_path_factory.mktemp("gate") / "gate <b>.mp4", 25, CAR, DRONE, HIGH_DRONE, parked)


def test_a_fixed_camera_gives_one_frame_for_each_missed_thing(mine, gate):
    assert "from a fixed camera" in mine(gate, "--labels", "car,drone")
    first, second = seconds_of(mine.out)
    assert 9 < first < 14 and 18 < second < 23
    found = scenes.read_annotations(mine.out / "annotations.json")
    for image in mined(mine.out):
        [(_, pixels)] = Video(gate).read([image["frame_id"]])
        assert image["file_name"] == f"{image['frame_id']:06d}.jpg" and "missed" in image["why"]
        assert abs(read_image(mine.out / "images" / image["file_name"]).astype(int) - pixels).mean() < 2
        assert found[image["file_name"]].labels.tolist() == ["car"]
    sheet = (mine.out / "contact-sheet.html").read_text()
    assert sheet.count("<figure>") == 2 and "gate &lt;b&gt;.mp4" in sheet and "<b>.mp4" not in sheet
    assert "mined before: 1" in mine(gate) and len(mined(mine.out)) == 2


def test_trees_clocks_noise_and_light_are_passed_over(mine, tmp_path):
    late = crossing("drone", 50, 170)
    mine(film(tmp_path / "windy.mp4", 70, late, effect=disturbed((320, 240))), "--camera", "fixed")
    assert [50 < own < 55 for own in seconds_of(mine.out)] == [True]


def test_the_published_method_keeps_every_second_with_a_miss(mine, gate):
    mine(gate, "--camera", "fixed", "--as-published")
    kept = seconds_of(mine.out)
    assert len(kept) >= 8 and not any(own in (7, 8, 16, 17) for own in kept)


def test_a_repeated_recording_adds_nothing(mine, gate, tmp_path):
    (folder := tmp_path / "days").mkdir()
    for name in ("1.MP4", "2.mp4"):
        (folder / name).write_bytes(gate.read_bytes())
    assert "near-duplicates, 2" in mine(folder)
    assert [image["file_name"][:2] for image in mined(mine.out)] == ["1-", "1-"]


def test_a_zone_is_left_out_of_mining_and_pre_labels_and_is_remembered(mine, gate, tmp_path):
    mine(gate, "--ignore", "0,0,100%,150")
    assert [9 < own < 14 for own in seconds_of(mine.out)] == [True]
    assert not json.loads((mine.out / "annotations.json").read_text())["annotations"]
    assert "New frames: 0" in mine(film(tmp_path / "next.mp4", 8, crossing("drone", 1, 60)))
    assert "gate <b>.mp4, since --ignore" in mine(gate, "--again", "--ignore", "400,0,500,9", succeeds=False)


def test_what_was_dismissed_is_not_kept_again(mine, gate, tmp_path, local_settings):
    mine(gate)
    run_salv(local_settings, "dismiss", mined(mine.out)[1]["file_name"], "--out", mine.out)
    assert (mine.out / "next.txt").read_text().split() == [mined(mine.out)[0]["file_name"]]
    mine(film(tmp_path / "next.mp4", 16, crossing("drone", 1, 100, (30, 30)), crossing("drone", 9, 60, (70, 60))))
    assert [9 < image["frame_id"] / RATE < 14 for image in mined(mine.out) if image["video_id"] == "next.mp4"] == [True]


def test_damaged_recordings_are_reported_and_the_rest_is_mined(mine, gate, tmp_path):
    (folder := tmp_path / "days").mkdir()
    content = bytearray(gate.read_bytes())
    (folder / "a cut.mp4").write_bytes(content[: len(content) // 2])
    (folder / "b empty.mkv").touch()
    content[3000:5000] = bytes(2000)
    (folder / "c smudged.mp4").write_bytes(content)
    output = mine(folder)
    assert re.search("Passed over: .*a cut", output) and re.search("Passed over: .*b empty", output)
    assert "c smudged.mp4 is damaged" in output and len(mined(mine.out)) == 2
    assert "No recording could be mined" in mine(folder / "a cut.mp4", succeeds=False)


def test_a_killed_run_goes_on_where_it_was(mine, tmp_path, local_settings):
    things = [crossing("drone", 5 + 25 * n, 20 + 20 * n, (24 + 6 * n, 30)) for n in range(8)]
    video = film(tmp_path / "long.mp4", 200, *things)
    # Saves at every sample, and dies in the middle.
    script = """
import os, salv.backend.cli as cli, salv.workflows.mining.digging as d
d.SAVE_EVERY_S, keep = 0, d.Digging._keep
d.Digging._keep = lambda s, offer, *rest: os._exit(9) if offer.sample.seconds > 100 else keep(s, offer, *rest)
cli.main()
"""
    words = [SALV.with_name("python"), "-P", "-c", script, "mine", video, "--out", mine.out]
    assert subprocess.run(words, env=environment(**local_settings), capture_output=True).returncode == 9
    assert re.search(r"Mined 0:(01:\d\d|02:0\d) from", mine(video))
    assert [own // 25 for own in seconds_of(mine.out)] == list(range(8))
    assert len(list(mine.out.glob("images/*"))) == 8


def test_a_moving_camera_gives_as_many_scenes_at_any_speed(mine, tmp_path, local_settings):
    assert "from a moving camera" in mine(pan(tmp_path / "slow.mp4", 90))
    run_salv(local_settings, "mine", pan(tmp_path / "fast.mp4", 30), "--out", tmp_path / "fast")
    slow, fast = len(mined(mine.out)), len(mined(tmp_path / "fast"))
    assert 6 <= fast <= 1.4 * slow and slow <= 1.4 * fast <= 80


def test_a_budget_is_spread_over_sharp_frames(mine, tmp_path):
    video = pan(tmp_path / "pan.mp4", 30, effect=lambda p, now: cv2.blur(p, (15, 1)) if now % 2 < 0.6 else p)
    mine(video, "--camera", "moving", "--frames", 8)
    kept = seconds_of(mine.out)
    assert len(kept) == 8 and np.diff([0, *kept, 30]).max() < 10 and all(own % 2 > 0.55 for own in kept)
    assert min(sharpness(grey_of(read_image(path))) for path in mine.out.glob("images/*")) > 100


def test_the_published_settings_and_the_compare_area_decide_what_is_new(mine, tmp_path, local_settings):
    def half_still(pixels, now):
        pixels[120:] = scenes.draw([("car", 100, 150, 50, 40)])[0][120:]
        cv2.circle(pixels, (250, 190), 25, (250, 250, 250), -1)
        return pixels

    words = [pan(tmp_path / "pan.mp4", 10, effect=half_still), "--camera", "moving", "--as-published"]
    words += ["--distance", 20, "--per-scene", 2]
    mine(*words)
    assert [image["frame_id"] for image in mined(mine.out)] == [0, 1, 20, 21, 40, 41, 60, 61, 80, 81]
    assert {"car", "circle"} <= set(scenes.read_annotations(mine.out / "annotations.json")["000000.jpg"].labels)
    run_salv(local_settings, "mine", *words, "--compare-area", "0,130,320,240", "--out", tmp_path / "area")
    assert seconds_of(tmp_path / "area") == [0, 0.1]


@pytest.mark.parametrize("kind", ["voc", "labelme"])
def test_a_file_that_was_saved_in_place_is_a_check_and_is_never_replaced(mine, gate, kind):
    mine(gate, "--format", kind, "--labels", "car,drone")
    assert [own.boxes.labels.tolist() for own in open_dataset(mine.out).pictures] == [["car"], ["car"]]
    edited, other = sorted((mine.out / kind).iterdir())
    text = edited.read_text()
    edited.write_text(re.sub("<object>.*</object>", "", text, flags=re.S) if kind == "voc" else _without_shapes(text))
    saved = edited.read_bytes()
    assert "Checked frames: 1" in mine("--checked", mine.out / kind)
    assert "Checked frames: 1" in mine("--checked", mine.out / kind)
    assert edited.read_bytes() == saved and (mine.out / "next.txt").read_text() == f"{other.stem}.jpg\n"


def _without_shapes(text):
    return json.dumps(json.loads(text) | {"shapes": []})


def test_nothing_of_a_persons_is_overwritten(mine, gate):
    (mine.out / "images").mkdir(parents=True)
    assert "is not from `salv mine`" in mine(gate, succeeds=False)
    (mine.out / "images").rmdir()
    mine(gate)
    assert "Nobody has checked" in mine("--checked", mine.out / "annotations.json", succeeds=False)
    (mine.out / "annotations.json").write_text("{}")
    assert "has been edited" in mine(gate, "--again", succeeds=False)
    assert (mine.out / "annotations.json").read_text() == "{}"


def test_the_cycle_retrains_reports_and_stops_at_its_target(mine, tmp_path, local_settings):
    things = [crossing("drone", 1 + 8 * n, 40 + 25 * n, (36 + 4 * n, 40)) for n in range(6)]
    things += [crossing("car", 1 + 8 * n, 195 if n < 3 else 40) for n in range(6)]
    video = film(tmp_path / "monday.mp4", 49, *things)
    output = mine(video, "--labels", "car,drone", "--target-map", 0.8, "--ignore", "0,0,320,30")
    assert "10 of them held back" in output and "does not know drone" in output
    truth = {image["file_name"]: frame_at(image["frame_id"] / RATE, things)[1] for image in mined(mine.out)}
    held = {find.name for find in Collection(mine.out).record.finds if find.held_back}

    only_held = scenes.write_checked(tmp_path / "held.json", ["car", "drone"], {name: truth[name] for name in held})
    output = mine("--checked", only_held)
    assert "base weights are current" in output and "mAP@0.5 is 0.5" in output and "reached" not in output

    checked = scenes.write_checked(tmp_path / "checked.json", ["car", "drone"], truth)
    output = mine(film(tmp_path / "tuesday.mp4", 8, crossing("drone", 1, 99)), "--checked", checked)
    assert "Model 1 is current" in output and "is reached" in output and len(mined(mine.out)) == len(truth)
    assert [score.learnt_from for score in Collection(mine.out).record.scores] == [0, len(truth) - 10]
    assert len(Exclusions.read(mine.out / ".salv").zones) == len(truth)
    run_salv(local_settings, "export", mine.out, "--out", tmp_path / "set", "--checked-only")
    assert len(scenes.read_export(tmp_path / "set")) == len(truth)


@pytest.mark.skipif(not MEDIAMTX, reason="needs mediamtx on the PATH")
def test_a_stream_is_mined_across_a_drop_and_its_password_stays_secret(mine, tmp_path, local_settings):
    camera = Camera(film(tmp_path / "loop.mp4", 7, crossing("drone", 2, 170, seconds=4)), tmp_path)
    outputs = [mine(camera.url, succeeds=False)]
    assert "can't be opened" in outputs[0]
    camera.start()
    log = tmp_path / "mine.log"
    with log.open("w") as file:
        words = [SALV, "mine", camera.url, "--camera", "fixed", "--out", mine.out]
        process = subprocess.Popen(words, env=environment(**local_settings), stdout=file, stderr=file)
    try:
        outputs.append(
            run_salv(
                local_settings, "mine", camera.url.replace("viewer", "other"), "--out", tmp_path / "no", succeeds=False
            )
        )
        assert "401" in outputs[1]
        eventually(lambda: Collection(mine.out).record.finds, 90)
        camera.stop()
        eventually(lambda: "Reconnecting" in log.read_text(), 60)
        received = lambda: sum(place.next_number for place in Collection(mine.out).record.places.values())  # noqa: E731
        before = received()
        time.sleep(1.5)
        camera.start()
        eventually(lambda: received() > before + 7 * RATE, 90)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0, log.read_text()
    finally:
        process.kill()
        camera.stop()
    assert "Reconnections: 1." in log.read_text() and "missed" in mined(mine.out)[0]["why"]
    files = [path for path in [log, *mine.out.rglob("*")] if path.is_file()]
    everything = " ".join([*outputs, *(f"{path} {path.read_text('latin-1')}" for path in files)])
    assert PASSWORD.partition("@")[0] not in everything


def test_a_stream_that_is_not_kept_up_with_loses_frames_and_not_time(monkeypatch):
    monkeypatch.setattr(live, "MOST_LAG_S", 0.3)
    part = b"--frame\r\nContent-Type: image/jpeg\r\n\r\n" + encode_jpeg(scenes.scene(0)[0]) + b"\r\n"
    sent, stop = [], threading.Event()

    def serve():
        with server.accept()[0] as connection, suppress(OSError):
            connection.recv(4096)
            connection.sendall(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=frame\r\n\r\n")
            while not time.sleep(0.01):
                connection.sendall(part)
                sent.append(True)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=serve, daemon=True).start()
        stream = live.Live(live.address_of(f"http://127.0.0.1:{server.getsockname()[1]}/video"), 0, stop)
        for count, sample in enumerate(next(stream.connections(0, must_open=True))):  # noqa: B007
            time.sleep(0.2)
            if count == 15:
                stop.set()
    assert stream.dropped > 3 * count and sample.number > len(sent) / 2 and sample.size == (320, 240)


def test_a_zone_is_neither_proposed_in_nor_learnt_as_background(clip, tmp_path, local_settings, base):
    # The car's lane is ignored, and so the person leaves the car without a box.
    checks = {f"{n:06d}.jpg": scenes.only(scenes.clip_frame(n)[1], "person") for n in (10, 60, 110)}
    checked = scenes.write_checked(tmp_path / "checked.json", ["car", "person"], checks)
    words = ["annotate", clip, "--labels", "car,person", "--out", tmp_path / "out"]

    def labels_on_a_frame(*more):
        run_salv(local_settings, *words, *more)
        return sorted(scenes.read_annotations(tmp_path / "out/annotations.json")["000030.jpg"].labels)

    assert labels_on_a_frame("--ignore", "0,0,100%,70") == ["person"]
    labels_on_a_frame("--ignore", "0,0,100%,70", "--checked", checked)
    assert labels_on_a_frame() == ["car", "person"]


@pytest.mark.skipif(not MEDIAMTX, reason="needs mediamtx on the PATH")
def test_two_streams_are_handed_over_spell_by_spell(tmp_path, local_settings, base, monkeypatch):
    monkeypatch.setattr(command, "SPELL_S", 14)
    cameras, reports = [], []
    for top in (40, 170):
        (folder := tmp_path / str(top)).mkdir()
        cameras.append(Camera(film(folder / "loop.mp4", 5, crossing("drone", 0, top, seconds=4)), folder))
    settings = load_settings(home=local_settings["SALV_HOME"], weights=local_settings["SALV_WEIGHTS"])
    wishes = command.Wishes(tmp_path / "out", Method("fixed"), minutes=0.45)
    with ExitStack() as running:
        for camera in cameras:
            camera.start()
            running.callback(camera.stop)
        reports.append(command.mine(settings, [camera.url for camera in cameras], wishes, reports.append, no_progress))
    assert len(reports) == 2 and len({image["video_id"] for image in mined(tmp_path / "out")}) == 2
