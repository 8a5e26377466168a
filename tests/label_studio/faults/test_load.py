"""Many people at once while a model trains, and projects of the largest usual size beside a tenth of it."""

import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import httpx
import numpy as np
import psutil
import pytest

from salv.core.streams import chunks
from tests import scenes
from tests.label_studio.faults.rig import IS_FULL
from tests.label_studio.studio import Person, config_of, regions_of
from tests.support import STAND_IN, eventually

DEADLINES_S = {"/health": 1, "/setup": 3, "/webhook": 1, "/predict": 100}
# Several times as quick as people are.
SECONDS_A_FRAME = 4, 12
only_in_full = pytest.mark.skipif(not IS_FULL, reason="takes minutes: run `make faults`")


@pytest.mark.timeout(1500)
def test_twenty_annotators_never_wait_for_training(new_rig, studio, figure):
    rig = new_rig(**({"SALV_WEIGHTS": STAND_IN} if IS_FULL and STAND_IN.exists() else {}))
    people = [Person(studio.url, f"annotator{number}@example.com", new=True) for number in range(20)]
    rig.project.salv("import", rig.new_clip(1500 if IS_FULL else 150))
    rig.label(1)
    rig.ask("train")
    rig.relay.calls.clear()
    ends_at, seen = time.monotonic() + (300 if IS_FULL else 10), Counter()

    served, logged = [], studio.log.stat().st_size

    def work(person):
        draw = random.Random(people.index(person))
        time.sleep(draw.uniform(0, 8))
        while time.monotonic() < ends_at:
            reply = person.client.post(f"/api/dm/actions?id=next_task&project={rig.project.id}", json={})
            seen[f"next task {reply.status_code}"] += 1
            time.sleep(min(draw.uniform(*SECONDS_A_FRAME), max(0, ends_at - time.monotonic())))
            if reply.is_success:
                task = reply.json()
                served.append((task["id"], bool(task["predictions"])))
                body = {"result": regions_of(rig.truth(task)), "lead_time": 8}
                reply = person.client.post(f"/api/tasks/{task['id']}/annotations/", json=body)
                seen[f"submit {reply.status_code}"] += 1

    with ThreadPoolExecutor(len(people)) as pool:
        jobs, training = [pool.submit(work, person) for person in people], []
        while time.monotonic() < ends_at:
            training.append(bool((row := rig.activity("train")) and not row.finished_at))
            time.sleep(1)
        for job in jobs:
            job.result()
    # On SQLite, Label Studio can give one task to two people at once, and then finds no prediction for one of them.
    doubled = {task for task, count in Counter(task for task, _ in served).items() if count > 1}
    bare = {task for task, has_prediction in served if not has_prediction}
    figure(f"Label Studio gave out {len(doubled)} tasks twice; {len(bare)} came without a prediction")
    figure(f"{dict(seen)}; training ran {np.mean(training):.0%} of the time; model {rig.project.status()['model']}")
    for path, deadline in DEADLINES_S.items():
        statuses, seconds = zip(*rig.relay.calls[path], strict=True)
        milliseconds = (np.percentile(seconds, [50, 95, 99, 100]) * 1000).round().tolist()
        figure(f"{path}: {len(seconds)} calls; median, 95%, 99% and most in ms: {milliseconds}")
        assert set(statuses) == {200}
        assert max(seconds) < deadline or not IS_FULL
    assert any(training)
    assert bare <= doubled and not seen["next task 404"]
    assert not (IS_FULL and b"timed out" in studio.log.read_bytes()[logged:])
    assert "Traceback" not in rig.log.read_text()


def repeat_clip(source, path, times):
    """Copy its packets, which is quick."""
    with av.open(str(source)) as short, av.open(str(path), "w") as long:
        stream, own = long.add_stream_from_template(short.streams.video[0]), short.streams.video[0]
        for turn in range(times):
            short.seek(0)
            for packet in (packet for packet in short.demux(own) if packet.size):
                packet.pts, packet.dts = packet.pts + turn * own.duration, packet.dts + turn * own.duration
                packet.stream = stream
                long.mux(packet)
    return path


@only_in_full
@pytest.mark.timeout(3000)
@pytest.mark.parametrize(
    ("kind", "size"), [("frames", 9000), ("frames", 90_000), ("tasks", 10_000), ("tasks", 100_000)]
)
def test_a_round_in_a_large_project(new_rig, image_server, tmp_path, kind, size, figure):
    rig = new_rig(SALV_ALLOWED_HOSTS=image_server)
    project, service = rig.project, psutil.Process(rig.backend.server.process.pid)

    def is_queued(since):
        row = rig.context.store.project(rig.id)
        return row.queue_started_at > since and row.queue_revision == row.revision

    if kind == "frames":
        path = repeat_clip(rig.new_clip(120), tmp_path / "long.mp4", size // 120)
        started_at = time.time()
        project.salv("import", path)
    else:
        rig.backend.server.stop()
        images = [f"http://{image_server}/{number}.jpg" for number in range(size)]
        ids = [task for some in chunks(images, 10_000) for task in project.add(*some)]
        started_at = time.time()
        rig.backend.start()
        service = psutil.Process(rig.backend.server.process.pid)
        eventually(lambda: is_queued(started_at), 1200)
    first_queue_s = time.time() - started_at
    if kind == "tasks":
        # As "Retrieve Predictions" on all of them would. The round must not wait for that backlog.
        tasks = [{"id": task, "data": {"image": image}} for task, image in zip(ids, images, strict=True)]
        request = {"project": project.id, "label_config": config_of("car"), "tasks": tasks}
        httpx.post(f"{rig.backend.url}/predict", json=request, trust_env=False, timeout=100).raise_for_status()

    started_at, effort = time.time(), sum(service.cpu_times()[:2])
    for _ in range(5):
        data = (task := project.next_task())["data"]
        shown = (
            scenes.clip_frame(data["frame"] % 120) if kind == "frames" else scenes.scene(int(Path(data["image"]).stem))
        )
        project.submit(task["id"], scenes.only(shown[1], "car"))
    submitted_at = time.time()
    trained_at = eventually(lambda: (row := rig.activity("train")) and row.finished_at, 1200)
    eventually(lambda: is_queued(trained_at - 1), 1200)
    queued_at, effort = time.time(), sum(service.cpu_times()[:2]) - effort
    page = httpx.get(f"{rig.backend.url}/projects/label-studio/{project.id}", trust_env=False, timeout=60)
    [peak] = [
        line.split()[1] for line in Path(f"/proc/{service.pid}/status").read_text().splitlines() if "VmHWM" in line
    ]
    figure(
        f"first queue {first_queue_s:.0f} s; from the fifth check to the new model {trained_at - submitted_at:.0f} s, "
        f"and to its queue {queued_at - submitted_at:.0f} s; the service used {effort:.0f} "
        f"s of CPU and at most {int(peak) / 1000:.0f} MB; the status page took {page.elapsed.total_seconds():.2f} s"
    )
    assert (page.status_code, project.status()["model"], project.status()["problems"]) == (200, 1, {})
    assert int(peak) < 1_500_000
