"""Drawn recordings for mining. The small detector knows cars, and not drones."""

import json

import cv2
import numpy as np

from benchmarks.long_footage import record
from tests import scenes

RATE = 10


def crossing(label, start_s, top, size=(44, 40), seconds=5):
    """Something that crosses the picture once."""

    def objects(now):
        share = (now - start_s) / seconds
        return [(label, 10 + (300 - size[0]) * share, top, *size)] if 0 <= share < 1 else []

    return objects


def frame_at(now, things):
    return scenes.draw([own for thing in things for own in thing(now)])


def film(path, seconds, *things, effect=lambda pixels, now: pixels):
    times = np.arange(round(seconds * RATE)) / RATE
    record(path, (effect(frame_at(now, things)[0], now) for now in times), RATE)
    return path


def landscape(width, seed=0):
    random = np.random.default_rng(seed)
    coarse = cv2.resize(random.integers(0, 255, (4, width // 60, 3), np.uint8), (width, scenes.HEIGHT))
    fine = cv2.resize(random.integers(0, 255, (60, width // 4, 3), np.uint8), (width, scenes.HEIGHT), None, 0, 0, 0)
    return cv2.addWeighted(coarse, 0.75, fine, 0.25, 0)


def pan(path, seconds, widths=6, effect=lambda pixels, now: pixels):
    """A camera that passes over so many widths of its own view."""
    view, count = landscape((widths + 1) * scenes.WIDTH), round(seconds * RATE)
    lefts = (np.arange(count) * widths * scenes.WIDTH / count).astype(int)
    record(path, (effect(view[:, x : x + scenes.WIDTH].copy(), n / RATE) for n, x in enumerate(lefts)), RATE)
    return path


def mined(out):
    """Return the entries of the frames that were kept."""
    return json.loads((out / "annotations.json").read_text())["images"]


def seconds_of(out):
    return sorted(image["frame_id"] / RATE for image in mined(out))
