"""SIGKILL at random moments, for whichever process is training, importing or writing."""

import json
import random
import subprocess
import time
from collections import Counter
from itertools import cycle, islice

import pytest

from deploy.servers import SALV
from tests.label_studio.faults.rig import IS_FULL
from tests.support import environment, eventually

# On each of the two databases.
KILLS = 25 if IS_FULL else 3


def begin(rig, draw, kind, turn):
    """Set work going, and return its record at a random moment in it, or None if it ended first."""
    name = "outbox-tasks.json" if kind == "import" else "outbox.json"
    asked_at, outbox = time.time(), rig.backend.settings["SALV_HOME"] / f"projects/{rig.id}" / name
    if kind == "train":
        rig.label(1)
        rig.ask("train")
    elif kind == "import":
        words = ["import", rig.new_clip(80 + turn, is_whole=True), "--all-frames", "--project", str(rig.project.id)]
        # With the service dead the command would do the work itself, so it goes once the order is in the store.
        with subprocess.Popen(
            [SALV, *words], env=environment(**rig.backend.settings), stderr=subprocess.DEVNULL
        ) as own:
            eventually(lambda: rig.project.stored().queue_requested_at > asked_at)
            own.kill()
    elif kind == "queue":
        rig.ask("selector", {"selector": "auto"})
    else:
        # With more than 64 tasks, the predictions are written in the background.
        rig.project.retrieve(*[task["id"] for task in rig.project.tasks() if task["id"] not in rig.submitted][-100:])
        rig.ask("selector", {"selector": "auto"})

    deadline = time.monotonic() + 180
    while time.monotonic() < deadline:
        row = rig.activity(kind)
        if row and row.started_at > asked_at:
            is_writing = kind != "train" and json.loads(outbox.read_text())["sent_at"] > row.started_at
            if row.finished_at:
                return None
            if kind == "train" or is_writing:
                time.sleep(draw.uniform(0, {"train": 9, "import": 0.6}.get(kind, 0.15)))
                return None if rig.activity(kind).finished_at else row
        time.sleep(0.01)
    raise AssertionError(f"{kind} never began: {rig.project.status()}")


@pytest.mark.timeout(3000)
@pytest.mark.parametrize("database", ["sqlite", "postgresql"] if IS_FULL else ["sqlite"])
def test_kills_lose_and_double_nothing(new_rig, request, database, figure):
    on_postgres = database == "postgresql"
    more = (
        {"SALV_DATABASE_URL": request.getfixturevalue("postgres").new_database(), "workers": 2} if on_postgres else {}
    )
    rig, draw, kills = new_rig(**more), random.Random(database), Counter()
    rig.project.salv("import", rig.new_clip(60))
    rig.label(2)
    for turn, kind in enumerate(islice(cycle(["import", "queue", "train", "import", "refresh", "train"]), 4 * KILLS)):
        if kills.total() == KILLS:
            break
        if row := begin(rig, draw, kind, turn):
            processes = {own.pid: own for own in (rig.backend.server.process, *rig.workers)}
            victim = processes[int(row.worker.rpartition(":")[2])]
            victim.kill()
            victim.wait()
            kills[f"{'a worker' if victim in rig.workers else 'the service'} in {kind}"] += 1
            if victim in rig.workers:
                rig.workers[rig.workers.index(victim)] = rig.start_worker()
            else:
                rig.backend.start()
    assert kills.total() == KILLS
    rig.ask("train")
    rig.settle()
    figure(f"killed {dict(kills)}; {rig.assert_nothing_lost_or_doubled()}")
