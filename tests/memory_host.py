"""A host of drawn scenes, held in memory."""

import numpy as np

from salv.core.frames import Check, Frame
from salv.core.labels import Label
from salv.core.survey import Survey
from tests import scenes


class MemoryHost:
    shown = [*scenes.KNOWN, "drone"]

    def __init__(self, *labels, images=20):
        self.labels = [Label(name) for name in labels]
        self.images = [Frame(str(seed)) for seed in range(images)]
        self.checks = {}
        self.reads = []

    def truth(self, frame):
        return scenes.only(scenes.scene(int(frame.media), self.shown)[1], *(label.name for label in self.labels))

    def check(self, frames):
        self.checks |= {f: Check(self.truth(f), frozenset(label.name for label in self.labels)) for f in frames}

    def survey(self):
        return Survey(self.labels, images=self.images, checks=dict(self.checks))

    def read(self, frames):
        self.reads += frames
        return ((frame, scenes.scene(int(frame.media), self.shown)[0]) for frame in frames)

    def links(self, frames):
        return {frame: frame.key for frame in frames}

    def show(self, queue, propose):
        self.proposals = propose(list(queue))

    def right_share(self):
        return np.mean([scenes.agree(seen.boxes, self.truth(frame)) for frame, seen in self.proposals.items()])
