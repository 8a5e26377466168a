"""Trials, rolling back, checkpoints from elsewhere, and trainings that fail."""

import os
import signal
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from salv.core.boxes import Boxes
from salv.core.costs import Costs
from salv.core.errors import SalvError
from salv.core.frames import Check, Frame
from salv.core.progress import no_progress
from salv.runtime.worker import run_job
from salv.selectors.catalogue import selector_named
from salv.workflows import versions as versions_module
from salv.workflows.loop import Loop
from salv.workflows.policy import Policy
from salv.workflows.trials import Result, judge
from salv.workflows.versions import Training, Versions
from tests import scenes
from tests.memory_host import MemoryHost
from tests.support import ROOT, run_salv


def pairs(new, old):
    return [
        tuple(Result(seconds=own, right=1, false=0, missed=0) for own in pair) for pair in zip(new, old, strict=True)
    ]


@pytest.mark.parametrize(
    ("new", "old", "serves", "verdict"),
    [
        ([70] * 4, [0] * 4, True, "open"),
        ([70, 35, 70, 43, 70], [0, 8, 0, 0, 35], True, "lost"),
        ([300, 0, 0, 0, 0], [0] * 5, True, "open"),
        ([110] * 8, [100] * 8, True, "open"),
        ([8, 0, 0, 0, 0], [0, 0, 8, 0, 0], False, "passed"),
        ([11] * 30, [10] * 30, True, "passed"),
        ([11] * 30, [10] * 30, False, "lost"),
    ],
)
def test_only_a_clear_loss_ends_a_serving_model(new, old, serves, verdict):
    assert judge(pairs(new, old), 1, Costs(), serves).verdict == verdict


def test_equal_models_are_seldom_told_apart():
    mistakes = np.random.default_rng(0).poisson(1.0, (500, 2, 5)) * Costs.draw
    assert sum(judge(pairs(*trial), 1, Costs(), True).verdict == "lost" for trial in mistakes) < 25


def add_version(versions, checks=(), size=10):
    number = versions.next_number()
    with versions.building(number) as draft:
        (draft / "weights.pt").write_bytes(bytes(size))
        versions.describe(draft, Training(base="", labels=[], checks=dict(checks), started_at=0, finished_at=1))
    versions.admit(number, {})
    return number


def try_newest(versions, seconds):
    results = {str(frame): pair for frame, pair in enumerate(pairs([seconds] * 5, [10] * 5))}
    return versions.standing().on_trial and versions.report(versions.standing(), results, Costs())


@given(st.lists(st.sampled_from(["train", "train", "win", "lose", "back", "release"]), max_size=14))
def test_whatever_happens_the_serving_model_has_its_weights_and_a_hold_holds(tmp_path_factory, steps):
    versions, held = Versions(tmp_path_factory.mktemp("models")), None
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(versions_module, "MOST_OLD_MODELS", 1)
        for step in steps:
            if step == "train":
                add_version(versions)
            elif step in ("win", "lose"):
                try_newest(versions, 0 if step == "win" else 100)
            elif step == "release":
                held = versions.release()
            elif versions.standing().serving:
                held = versions.hold(None)
            standing = versions.standing()
            assert held in (None, standing.serving)
            assert all(map(versions.has_weights, (standing.serving, standing.trusted, standing.newest)))
            assert not (standing.serving and versions.record(standing.serving).has_lost)
            assert sum(map(versions.has_weights, versions.numbers())) <= 5


def test_rolling_back_passes_over_a_model_whose_lessons_were_withdrawn(tmp_path):
    versions = Versions(tmp_path)
    for checks in ({}, {"withdrawn-0": "x"}, {}):
        add_version(versions, checks)
    assert (versions.record(2).outdated, versions.hold(None)) == (1, 1)


def test_passing_on_wrong_labels_does_not_make_a_model_the_one_to_go_back_to(tmp_path):
    versions, wrong = Versions(tmp_path), Result(seconds=24, right=0, false=3, missed=3)
    add_version(versions)
    try_newest(versions, 0)
    add_version(versions)
    versions.report(versions.standing(), dict.fromkeys("abcde", (wrong, wrong)), Costs())
    assert versions.current().number == 2
    add_version(versions)
    try_newest(versions, 100)
    assert versions.current().number == 1


def test_old_models_give_way_by_size_and_keep_their_records(tmp_path, monkeypatch):
    monkeypatch.setattr(versions_module, "MOST_OLD_BYTES", 25_000)
    versions = Versions(tmp_path)
    for _ in range(6):
        add_version(versions, size=10_000)
        try_newest(versions, 0)
    assert [number for number in versions.numbers() if versions.has_weights(number)] == [3, 4, 5, 6]
    assert versions.record(1).trial.verdict == "passed"
    with pytest.raises(SalvError, match="These are kept: 0, 3, 4, 5, 6"):
        versions.hold(1)


def test_a_round_of_wrong_labels_is_taken_back_until_it_is_mended(tmp_path, base):
    host = MemoryHost("car", images=60)
    loop, frames = Loop(host, tmp_path, base, Policy()), iter(host.images)

    def check(count):
        host.check(taken := [next(frames) for _ in range(count)])
        return taken

    wrong = [next(frames) for _ in range(15)]
    for frame in wrong:
        drones = scenes.only(scenes.scene(int(frame.media), host.shown)[1], "drone")
        host.checks[frame] = Check(scenes.renamed(drones, drone="car"), frozenset(["car"]))
    loop.learn()
    loop.publish(selector_named("max-dial"), 8)
    assert (loop.versions.current().number, host.right_share()) == (1, 0)

    check(4)
    assert not loop.trial_is_due(host.survey())
    check(1)
    loop.hold_trial()
    loop.publish(selector_named("max-dial"), 8)
    assert (loop.versions.current(), host.right_share()) == (None, 1)
    assert "Model 1 made more work" in loop.versions.remark()

    # The next has learnt the same wrong labels, and so must earn its place.
    loop.learn()
    assert (loop.versions.current(), loop.versions.newest().number) == (None, 2)
    assert not loop.is_behind(host.survey())

    host.check(wrong)
    loop.learn()
    check(5)
    loop.hold_trial()
    record = loop.versions.record(3)
    assert (loop.versions.current().number, loop.versions.remark()) == (3, None)
    assert (record.frames, record.parent, record.trial.frames) == (20, 0, 5)
    assert record.trial.own.f1 > 0.9


def test_a_checkpoint_from_elsewhere_serves_and_is_trained_on(tmp_path, base, weights):
    from salv.detectors.checkpoints import open_checkpoint, save_checkpoint

    host = MemoryHost("truck")
    loop = Loop(host, tmp_path, base, Policy())
    (tmp_path / "junk.pt").write_text("junk")
    with pytest.raises(SalvError, match="can't be read as an Ultralytics checkpoint"):
        loop.bring_in(tmp_path / "junk.pt")

    # The same weights, but for their names: its "truck" is the base's "car".
    network = open_checkpoint(weights)
    network.names = {0: "person", 1: "truck", 2: "other"}
    save_checkpoint(network, tmp_path / "best.pt")
    assert loop.bring_in(tmp_path / "best.pt") == {"truck"}
    host.truth = lambda frame: scenes.renamed(
        scenes.only(scenes.scene(int(frame.media), host.shown)[1], "car"), car="truck"
    )
    loop.publish(selector_named("max-dial"), 5)
    assert (loop.versions.record(1).source, host.right_share()) == ("best.pt", 1)

    host.checks[Frame("0")] = Check(Boxes.of(), frozenset(["truck"]))
    assert not loop.is_behind(host.survey()), "an empty frame does not bring the base back"
    host.check(host.images[:4])
    loop.learn()
    assert (loop.versions.current().training.root, loop.versions.record(2).parent) == (1, 1)
    assert not loop.is_behind(host.survey())

    loop.versions.hold(2)
    loop.bring_in(weights)
    host.check(host.images[4:9])
    loop.hold_trial()
    assert (loop.versions.current().number, loop.versions.standing().rejected) == (2, 0)
    assert "Model 3, small.pt, made more work" in loop.versions.remark()


@dataclass
class Failing:
    how: str

    def run(self, progress):
        if self.how == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.how == "numpy":
            np.ones(2**60, np.uint8)
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize("how", ["killed", "numpy", "gpu"])
def test_running_out_of_memory_is_said_plainly(how, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    with pytest.raises(SalvError, match="give SALV more, or use smaller weights"):
        run_job(Failing(how), no_progress)


def test_rolling_back_a_folder(tmp_path):
    versions = Versions(tmp_path / ".salv/models")
    for _ in range(2):
        add_version(versions)
    assert "Model 1 serves, held" in run_salv({}, "rollback", "--out", tmp_path)
    assert "These are kept: 0, 1, 2" in run_salv({}, "rollback", "--out", tmp_path, "--to", 7, succeeds=False)
    assert "Released" in run_salv({}, "rollback", "--out", tmp_path, "--release")
    assert (versions.current().number, versions.standing().held) == (1, False)
