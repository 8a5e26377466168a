"""The fake CVAT, and SALV's reading of the editor's saves, against what a real CVAT 2.54.1 was recorded to do."""

import json
import tempfile
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from benchmarks.cvat_site import Site, add_task
from deploy.sample_clip import write_video
from salv.backend.cvat.labels import Labels
from salv.backend.cvat.objects import read_objects
from salv.core.images import encode_jpeg
from tests.cvat.fake import ADMIN_TOKEN, FakeCvat
from tests.cvat.fake_server import serving
from tests.support import SHARED

RECORDINGS = SHARED / "cvat-recordings"
pytestmark = pytest.mark.skipif(not RECORDINGS.exists(), reason="needs the recordings in ../shared")

# In the order in which they build on each other.
REPLAYED = """
01-auth-read-only-token-write 01-list-without-org-is-empty 01-organizations 01-supervisor-not-assigned 01-users-self
01-paging-past-end 02-project-get 02-labels-list 02-task-get 02-job-get 02-job-missing 02-jobs-list-overlap
02-job-meta-video 02-job-meta-video-step 02-job-meta-images-deleted-frame 02-task-meta-deleted-frame
02-task-meta-video-step 02-chunk-past-end 02-frame-outside-job 02-job-chunk-original 02-job-chunk-images-original
03-annotations-get-empty 03-annotations-create 03-annotations-get 03-annotations-update 03-annotations-delete-id-only
03-annotations-delete-stale-copy 03-annotations-delete-unknown-id 03-annotations-update-resurrects
03-annotations-create-existing-id 03-annotations-input-bad-label 03-annotations-input-bad-points
03-annotations-input-attr-other-label 03-annotations-input-frame-outside-job 03-annotations-put-with-ids
03-annotations-put 04-issue-create 04-issue-resolve 04-issue-create-frame-outside-job 04-job-assign 04-job-complete
04-job-stage 04-ground-truth-job-create 04-ground-truth-job-meta 05-webhook-create 05-webhook-create-bare-hostname
05-webhook-create-organization 05-webhook-update 05-webhook-delete
"""
# These differ from one server, or one moment, to the next.
INCIDENTAL = {"id", "created_date", "updated_date", "username", "email", "count"}


def recording(name):
    return json.loads((RECORDINGS / f"{name}.json").read_text())


def differences(ours, theirs, path=""):
    """The fake may leave fields out. It may not invent any, or give them other values."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for name, value in ours.items():
            if name not in theirs:
                yield f"{path}.{name} is invented"
            elif name not in INCIDENTAL or type(value) is not type(theirs[name]):
                yield from differences(value, theirs[name], f"{path}.{name}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for place, pair in enumerate(zip(ours, theirs, strict=True)):
            yield from differences(*pair, f"{path}[{place}]")
    elif ours != theirs:
        yield f"{path}: {ours!r} is not {theirs!r}"


def set_up_as_recorded(url):
    site = Site(url, ADMIN_TOKEN, "team")
    accounts = {name: site.account("maintainer", name == "ro") for name in ("bot", "annie", "ro")}
    labels = recording("02-labels-list")["response"]["body"]["results"]
    for label in labels:
        del label["id"]
    site.project(labels, "street")
    with tempfile.TemporaryDirectory() as folder:
        write_video(Path(folder, "v.mp4"), [np.zeros((720, 1280, 3), np.uint8)] * 120)
        video = {"v.mp4": Path(folder, "v.mp4").read_bytes()}
    add_task(site.admin, video, name="video", project_id=1, segment_size=50)
    add_task(
        site.admin,
        video,
        {"start_frame": 10, "stop_frame": 100, "frame_filter": "step=5", "chunk_size": 36},
        project_id=1,
    )
    sizes = {"a one.jpg": (200, 300), "b.png": (200, 300), "img10.jpg": (200, 300), "img2.jpg": (300, 200)}
    add_task(
        site.admin, {name: encode_jpeg(np.zeros((*size, 3), np.uint8)) for name, size in sizes.items()}, project_id=1
    )
    site.admin("PATCH", "jobs/5/data/meta", {"deleted_frames": [1]})
    return accounts | {"wbot1": site.account("supervisor")}


def test_the_fake_answers_as_the_real_server_did():
    fake, faults = FakeCvat(), []
    fake.blocks_webhooks = True
    with serving(fake) as url:
        accounts = set_up_as_recorded(url)
    for name in REPLAYED.split():
        recorded = recording(name)
        request, theirs, address = recorded["request"], recorded["response"], urlsplit(recorded["request"]["path"])
        login = f"Bearer {accounts[recorded['as_user']].token}"
        status, ours = fake.answer(
            request["method"], address.path[5:], dict(parse_qsl(address.query)), request["body"], login
        )
        if status != theirs["status"]:
            faults.append(f"{name}: {status} is not {theirs['status']}")
        elif isinstance(ours, bytes):
            assert (b"ftyp" in ours[:12]) == (b"ftyp" in bytes.fromhex(theirs["body"]["_first_bytes_hex"]))
        elif status < 300 and ours:
            faults += differences(ours, theirs["body"], name)
    assert not faults, "\n".join(faults)


def test_every_edit_that_the_real_editor_saved_is_noticed():
    saves, labels = recording("03-editor-saves"), Labels(names={1: "car", 2: "person"})
    before = read_objects(saves["job_before_edits"], labels)
    [update] = [own["body"] for own in saves["saves"]["edits"] if "action=update" in own["path"]]
    edited = read_objects(update, labels)
    assert len(edited) == 8
    assert all(held.fingerprint != before[name].fingerprint for name, held in edited.items())
