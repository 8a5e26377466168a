"""Webhooks that go astray, a host and a database that stop, and a disk that fills."""

import os
import subprocess
import time
from contextlib import suppress

import httpx
import pytest

from tests.label_studio.faults.rig import IS_FULL
from tests.postgres import PASSWORD
from tests.support import eventually

OUTAGE_S = 60 if IS_FULL else 2


def is_training(rig):
    return (row := rig.activity("train")) and not row.finished_at and row.stage


@pytest.mark.timeout(1500)
def test_salv_catches_up_by_itself(new_rig, postgres, studio, figure):
    rig = new_rig(SALV_DATABASE_URL=postgres.new_database(), workers=IS_FULL)
    project, admin = rig.project, rig.project.admin
    project.salv("import", rig.new_clip(120))

    rig.relay.is_unreliable = True
    rig.label(27 if IS_FULL else 6)
    annotation, other = rig.submitted.popitem()[1], next(iter(rig.submitted.values()))
    admin("DELETE", f"/api/annotations/{annotation}/")
    result = admin("GET", f"/api/annotations/{other}/")["result"]
    for boxes in ([], result):
        admin("PATCH", f"/api/annotations/{other}/", {"result": boxes})
    rig.ask("train")
    eventually(lambda: is_training(rig))
    figure(f"webhooks: {dict(rig.relay.fates)}")

    postgres.stop()
    stopped_at = time.monotonic()
    rig.label(2)
    assert httpx.get(f"{rig.backend.url}/health", trust_env=False).is_success
    refusal = httpx.get(f"{rig.backend.url}/api/status", trust_env=False)
    assert (refusal.status_code, "database can't be used" in refusal.text) == (503, True)
    assert "salv_store_up 0" in httpx.get(f"{rig.backend.url}/metrics", trust_env=False).text
    assert PASSWORD[-11:] not in refusal.text + project.salv("status", succeeds=False)
    time.sleep(max(0, stopped_at + OUTAGE_S - time.monotonic()))
    postgres.start()
    back_at = time.monotonic()
    project.wait_for(checked=len(rig.submitted))
    figure(f"{OUTAGE_S} s without the database: caught up {time.monotonic() - back_at:.0f} s after it")

    rig.label(5)
    rig.ask("train")
    studio.stop()
    rig.ask("selector", {"selector": "auto"})
    eventually(lambda: "can't be reached" in (rig.activity("read").problem or ""))
    time.sleep(OUTAGE_S)
    studio.start()
    studio.wait_until_healthy()
    back_at = time.monotonic()
    rig.settle()
    figure(f"{OUTAGE_S} s without Label Studio: trained and idle {time.monotonic() - back_at:.0f} s after it")
    figure(rig.assert_nothing_lost_or_doubled())
    assert PASSWORD[-11:] not in rig.log.read_text()


@pytest.fixture
def small_volume(tmp_path):
    (folder := tmp_path / "volume").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small volume")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(path):
    with path.open("ab", buffering=0) as file, suppress(OSError):
        while True:
            file.write(os.urandom(2**16))


@pytest.mark.timeout(1500)
def test_a_full_disk_is_named_and_outlived(small_volume, new_rig, figure):
    rig, filler = new_rig(home=small_volume), small_volume / "filler"
    rig.project.salv("import", rig.new_clip(120))
    for _ in range(3 if IS_FULL else 1):
        rig.label(5)
        rig.ask("train")
        eventually(lambda: is_training(rig))
        served, logged = rig.project.status()["model"], len(rig.log.read_text())
        fill(filler)
        rig.label(2)
        # Space that a failed write gives back is taken again.
        eventually(lambda since=logged: fill(filler) or "train failed: The disk is full" in rig.log.read_text()[since:])
        time.sleep(OUTAGE_S / 2)
        assert httpx.get(f"{rig.backend.url}/health", trust_env=False).is_success
        filler.unlink()
        freed_at = time.monotonic()
        assert rig.project.status()["model"] == served
        rig.settle()
        figure(f"trained and idle {time.monotonic() - freed_at:.0f} s after space was freed")
    figure(rig.assert_nothing_lost_or_doubled())
