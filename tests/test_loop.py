import pytest

from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.core.frames import Check
from salv.core.labels import Label
from salv.detectors.jobs import Job
from salv.selectors.catalogue import selector_named
from salv.workflows import learning
from salv.workflows.loop import Loop
from salv.workflows.policy import Policy
from tests import scenes
from tests.memory_host import MemoryHost


def test_a_label_added_part_way_is_not_taught_as_background(tmp_path, base):
    host = MemoryHost("car")
    loop = Loop(host, tmp_path, base, Policy())
    host.check(host.images[:10])
    host.labels.append(Label("drone"))
    host.check(host.images[10:12])
    loop.learn()
    loop.publish(selector_named("max-dial"), 8)
    assert host.right_share() >= 0.75
    # These very frames were trained on, with drones in plain sight and no boxes on them.
    early = loop.proposer(host.survey()).look(host.images[:10])
    assert sum("drone" in seen.boxes.labels for seen in early.values()) >= 9


def test_a_label_that_no_checked_frame_shows_is_not_forgotten(tmp_path, base):
    host = MemoryHost("drone")
    loop = Loop(host, tmp_path, base, Policy())
    host.check(host.images[:5])
    host.labels.append(Label("car"))
    loop.learn()
    loop.publish(selector_named("max-dial"), 8)
    assert host.right_share() >= 0.75


def test_versions_follow_checks_edits_and_withdrawals(tmp_path, base, monkeypatch):
    jobs, run_job = [], learning.run_job
    monkeypatch.setattr(learning, "run_job", lambda job, progress: jobs.append(job) or run_job(job, progress))
    host = MemoryHost("car", "person")
    loop = Loop(host, tmp_path, base, Policy())
    host.checks[host.images[0]] = Check(Boxes.of(), frozenset(["car", "person"]))
    assert not loop.is_behind(host.survey())

    host.check(host.images[:6])
    loop.learn()
    first = loop.versions.current()
    assert (first.number, loop.is_behind(host.survey())) == (1, False)

    edited = host.images[0]
    host.checks[edited] = Check(scenes.only(host.truth(edited), "car"), frozenset(["car"]))
    assert loop.is_behind(host.survey())
    loop.learn()
    assert jobs[-1].previous == first.model.checkpoint
    assert [example.fresh for example in jobs[-1].examples] == [True] + [False] * 5

    def fail(job, progress):
        if not isinstance(job, Job):
            return run_job(job, progress)
        jobs.append(job)
        raise SalvError("out of memory")

    monkeypatch.setattr(learning, "run_job", fail)
    host.checks = dict(list(host.checks.items())[:3])
    with pytest.raises(SalvError):
        loop.learn()
    assert jobs[-1].previous is None
    assert loop.versions.current().number == 2
    assert sorted(path.name for path in (tmp_path / "models").glob("*") if path.is_dir()) == ["1", "2"]

    host.checks = {}
    loop.learn()
    assert loop.versions.current() is None


def test_no_frame_is_looked_at_twice_by_one_model(tmp_path, base):
    host = MemoryHost("car")
    for _ in range(2):
        Loop(host, tmp_path, base, Policy()).publish(selector_named("max-dial"), 5)
    assert sorted(host.reads) == sorted(host.images)
    host.labels = [Label("truck")]
    Loop(host, tmp_path, base, Policy()).publish(selector_named("max-dial"), 5)
    assert host.right_share() == 1
