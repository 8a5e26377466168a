"""Two people's edits and stale saves, at random between SALV's requests, while SALV is killed at random."""

import copy
import itertools
import os
import random
from contextlib import suppress

import pytest

from benchmarks.cvat_editor import box_of
from salv.backend.cvat.api import Api
from salv.backend.cvat.job import Job
from salv.backend.cvat.writing import BusyError
from tests.cvat.team import boxes, pixels_of

LENGTH, LANES = 16, 3
SEEDS = range(int(os.environ.get("SEEDS", 4 if os.environ.get("CVAT_URL") else 12)))


class Killed(BaseException):
    pass


def place(lane, frame, shift):
    """Each object keeps to a lane, which says what a box is of."""
    return [20 + 4 * frame + shift, 10 + 70 * lane, 100 + 4 * frame + shift, 70 + 70 * lane]


def lane_of(box):
    return int(box[1] // 70)


def name_of(document):
    return "shapes" in document, document["id"]


def essence(document):
    keys = [(key["frame"], key["points"], key["outside"]) for key in document.get("shapes", [document])]
    return document["label_id"], keys


class World:
    def __init__(self, team, job, seed, monkeypatch):
        self.team, self.job, self.random = team, job, random.Random(seed)
        self.editors = [team.editor(job), team.editor(job)]
        self.loaded = [[], []]
        self.shifts = itertools.count(1)
        # What people saved last under each id, or None; what they deleted; and the boxes that they had before them.
        self.saved, self.deleted, self.seen = {}, [], set()
        self.is_wild = self.is_dead = False
        send, store = Api.send, Job._store

        def interrupted(api, method, path, query, body=None):
            # A save just before such a request is the race that remains. test_rounds.py covers it.
            if self.is_wild and query.get("action") not in ("update", "delete") and self.random.random() < 0.06:
                self.act()
            self.maybe_die(method)
            reply = send(api, method, path, query, body)
            self.maybe_die(method)
            return reply

        monkeypatch.setattr(Api, "send", interrupted)
        monkeypatch.setattr(Job, "_store", lambda *arguments: self.is_dead or store(*arguments))

    def maybe_die(self, method):
        if self.is_wild and self.random.random() < (0.003 if method == "GET" else 0.05):
            self.is_dead = True
            raise Killed

    def round(self):
        random, rows = self.random, [[] for _ in range(LENGTH)]
        for lane in range(LANES):
            start, end = (0, LENGTH) if random.random() < 0.6 else sorted(random.sample(range(LENGTH + 1), 2))
            shift, cut = random.uniform(-5, 5), random.randrange(2 * LENGTH)
            for frame in range(start, end):
                rows[frame].append(("car", place(lane, frame, shift), 1 + 2 * lane + (frame > cut)))
        free = sorted(set(range(LENGTH)) - self.asked())
        self.is_wild = True
        with suppress(Killed, BusyError):
            if random.random() < 0.3:
                self.team.tend()
            self.team.propose(self.job, lambda frame: boxes(*rows[frame]), random.sample(free, random.randrange(2)))
        self.is_wild = self.is_dead = False

    def asked(self):
        return {issue["frame"] for issue in self.team.editor(self.job).issues if "Fix all" in issue["message"]}

    def act(self):
        who = self.random.randrange(2)
        editor, frame = self.editors[who], self.random.randrange(LENGTH)
        action = self.random.choice(["reload", "reload", "move", "move", "relabel", "end", "remove", "draw", "resolve"])
        if action == "reload":
            self.save(who)
            editor.reload()
            self.loaded[who] = copy.deepcopy(editor.objects)
            return
        if action == "resolve" and (issues := editor.open_issues()):
            frame = issues[0]["frame"]
            editor.resolve(issues[0])
        self.look(editor, frame)
        shown, shift = editor.shown(frame), next(self.shifts) / 64 + 1 / 1024
        if action == "draw" and (empty := set(range(LANES)) - {lane_of(box) for _, box in shown}):
            editor.draw(frame, self.team.labels["car"], place(min(empty), frame, shift))
        elif shown:
            own, box = self.random.choice(shown)
            if action == "move":
                editor.change(own, frame, points=place(lane_of(box), frame, shift))
            elif action == "relabel" and own["label_id"] != self.team.labels["person"]:
                editor.relabel(own, self.team.labels["person"])
            elif action == "end" and "shapes" in own:
                editor.change(own, frame, outside=True)
            elif action == "remove":
                editor.remove(own)
        self.look(editor, frame)
        if self.random.random() < 0.5:
            self.save(who)

    def look(self, editor, frame):
        self.seen |= {(frame, lane_of(box), box[0]) for _, box in editor.shown(frame)}

    def save(self, who):
        editor, before = self.editors[who], {name_of(own): own for own in self.loaded[who]}
        present = {name_of(own) for own in self.team.objects(self.job)}
        editor.save()
        after = {name_of(own): own for own in copy.deepcopy(editor.objects)}
        self.saved |= {name: essence(own) for name, own in after.items() if before.get(name) != own}
        for name in before.keys() - after.keys():
            self.saved[name] = None
            # Deleting what SALV has withdrawn already leaves no trace in CVAT.
            if name in present and before[name]["source"] == "auto":
                self.deleted.append(before[name])
        self.loaded[who] = list(after.values())


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["video", "images"])
def test_no_edit_is_lost_and_nothing_is_doubled(team, kind, seed, monkeypatch):
    [job] = getattr(team.project(), kind)(LENGTH)
    world = World(team.connect(), job, seed, monkeypatch)
    for _ in range(8):
        world.round()
        for _ in range(world.random.randrange(6)):
            world.act()
    world.save(0)
    world.save(1)
    team.tend()

    editor, asked = team.editor(job), world.asked()
    held = {name_of(own): essence(own) for own in editor.objects}
    assert world.saved
    assert {name: held.get(name) for name in world.saved} == world.saved

    def in_lane(frame, lane):
        return [own for own, box in editor.shown(frame) if lane_of(box) == lane]

    for frame, lane in itertools.product(range(LENGTH), range(LANES)):
        own = [document for document in in_lane(frame, lane) if name_of(document) not in world.saved]
        assert len(own) <= 1
        if own and len(in_lane(frame, lane)) > 1:
            # Here a person may have accepted SALV's box beside one that was drawn, so they are asked.
            assert frame in asked
            assert editor.open_issues("Two boxes")

    resolved = {issue["frame"] for issue in editor.issues if issue["resolved"] and "Fix all" in issue["message"]}
    for document in world.deleted:
        places = [(frame, lane_of(box)) for frame in range(LENGTH) if (box := box_of(document, frame))]
        # A check that shows the object outranks the deletion of an older version.
        if name_of(document) not in held and not any(
            frame in resolved and in_lane(frame, lane) for frame, lane in places
        ):
            back = [own for frame, lane in places if frame not in asked for own in in_lane(frame, lane)]
            assert all(name_of(own) in world.saved for own in back)

    for frame, check in team.checks().items():
        for box in pixels_of(check):
            assert any(seen[:2] == (frame, lane_of(box)) and abs(seen[2] - box[0]) < 0.02 for seen in world.seen)
    queued = [issue["frame"] for issue in editor.issues if "Fix all" in issue["message"]]
    assert len(queued) == len(set(queued))
