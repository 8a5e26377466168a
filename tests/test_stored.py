"""What earlier releases stored must open whole. A release that changes a format adds its own home to tests/stores."""

import json
import os
import shutil
import time
import zipfile
from itertools import pairwise
from pathlib import Path

import pytest

from salv.backend.context import Context
from salv.backend.hosts import host_of
from salv.backend.jobs.housekeeping import tidy
from salv.backend.status.report import full_report
from salv.core.errors import SalvError
from salv.core.frames import Frame
from salv.core.progress import no_progress
from salv.detectors.model import Model
from salv.workflows.quality import Quality
from tests import scenes
from tests.support import run_salv, settings_of

# Each has a Label Studio project with a clip of 60 frames, and a CVAT project; in both, five frames are checked.
STORES = sorted(Path(__file__).with_name("stores").glob("*.zip"))


@pytest.fixture
def unpacked(base, tmp_path_factory):
    """The stores hold no weights or footage. The tests' own detector and clip take their places."""
    model, clip = base.model(no_progress), scenes.write_clip(tmp_path_factory.mktemp("clip") / "clip.mp4", 60)

    def unpack(store, home):
        with zipfile.ZipFile(store) as archive:
            archive.extractall(home)
        for video in home.glob("videos/*"):
            shutil.copyfile(clip, video)
        for folder in home.glob("projects/*/models/1"):
            assert Model(folder).card.classes == ["car"]
            shutil.copytree(model.folder, folder, dirs_exist_ok=True)
        return home

    return unpack


def assert_whole(settings):
    context = Context(settings_of(settings))
    studio, cvat = (host_of(context, project.id) for project in context.store.projects())
    for host in (studio, cvat):
        survey, report = host.survey(), full_report(context, host.project)
        training = host.loop.versions.current().training
        assert (len(survey.checks), training.new(survey.checks), training.outdated(survey.checks)) == (5, 0, 0)
        assert (report["model"], report["checked"], report["quality"]["target_f1"]) == (1, 5, 0.95)
    assert len(cvat.jobs) == 1 and all(job.reading.asked for job in cvat.jobs.values())
    [clip] = studio.survey().clips
    [seen] = studio.loop.proposer(studio.survey()).propose([Frame(clip, 7)]).values()
    assert scenes.agree(seen.boxes, scenes.only(scenes.clip_frame(7, 60)[1], "car"))


@pytest.mark.parametrize("store", STORES, ids=lambda store: store.stem)
def test_a_home_of_each_release_opens_whole(store, tmp_path, unpacked):
    assert_whole({"SALV_HOME": unpacked(store, tmp_path)})


def test_a_backup_carries_a_store_to_postgresql_and_back(tmp_path, postgres, unpacked):
    places = [
        {"SALV_HOME": unpacked(STORES[-1], tmp_path / "first")},
        {"SALV_HOME": tmp_path / "zwëite", "SALV_DATABASE_URL": postgres.new_database()},
        {"SALV_HOME": tmp_path / "third"},
    ]
    for step, (source, target) in enumerate(pairwise(places)):
        backup = tmp_path / f"{step}.zip"
        assert "Projects: 2. Videos: 1." in run_salv(source, "backup", backup)
        assert backup.stat().st_mode & 0o077 == 0
        run_salv(target, "restore", backup)
        assert_whole(target)
    assert Context(settings_of(places[1])).store.enrol("cvat", 99).id == 3


def test_a_home_is_not_opened_with_the_database_that_it_left(tmp_path, postgres, unpacked):
    before = {"SALV_HOME": unpacked(STORES[-1], tmp_path / "home")}
    after = before | {"SALV_DATABASE_URL": postgres.new_database()}
    run_salv(before, "backup", tmp_path / "backup.zip")
    assert "is in SQLite" in run_salv(after, "status", succeeds=False)
    run_salv(after, "restore", tmp_path / "backup.zip")
    assert_whole(after)
    assert "is in PostgreSQL" in run_salv(before, "backup", tmp_path / "stale.zip", succeeds=False)


def test_every_document_has_a_format_and_a_later_one_is_refused(tmp_path, unpacked):
    home = unpacked(STORES[-1], tmp_path)
    documents = [*home.rglob("*.json"), *home.rglob("current")]
    assert len(documents) > 10 and {json.loads(path.read_text())["format"] for path in documents} == {1}
    (path := home / "projects/1/quality.json").write_text('{"format": 2}')
    with pytest.raises(SalvError, match="written by a later SALV"):
        Quality.read(path.parent)


def test_the_oldest_caches_go_and_nothing_else_does(tmp_path, unpacked):
    home = unpacked(STORES[-1], tmp_path)
    assert_whole({"SALV_HOME": home})
    files = {
        "projects/2/chunks/old": 3,
        "projects/1/checked/a.jpg": 2,
        "projects/2/chunks/new": 1,
        "videos/.copying": 3,
    }
    for name, hours in files.items():
        (home / name).parent.mkdir(exist_ok=True)
        (home / name).write_bytes(bytes(10**6))
        os.utime(home / name, (time.time() - 3600 * hours,) * 2)
    tidy(Context(settings_of({"SALV_HOME": home, "SALV_CACHE_GB": 0.0019})))
    assert [name for name in files if (home / name).exists()] == ["projects/2/chunks/new"]
    for path in home.rglob("*"):
        os.utime(path, (1, 1))
    tidy(Context(settings_of({"SALV_HOME": home, "SALV_CACHE_GB": 1e-9})))
    assert (home / "projects/1/sightings.sqlite").stat().st_size < 20_000
    assert_whole({"SALV_HOME": home})
