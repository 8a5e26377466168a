"""Joining boxes into tracks: first the plain cases, then across ever longer gaps.

This is hierarchical association, after Huang, Wu and Nevatia (2008), with a person's boxes among the detections.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from salv.core.boxes import Floats, iou
from salv.tracking.evidence import Evidence, Rows, at_border, to_corners, units
from salv.tracking.motion import Motion

# These were chosen together on the benchmark's eight clips; docs/benchmarks.md says how.
PLAIN_IOU = 0.6
# A rival is a box that overlaps within this much of the best.
PLAIN_MARGIN = 0.15
# The longest gap, in frames, that each pass may bridge.
GAPS = (1, 2, 3, 5, 8, 16, 40, 150)
# An end's place and velocity are fitted to this many boxes, each with at least this error, in `units`.
END_BOXES = 20
END_ERROR = 0.045
SPEED_SPREAD = 4.0
# Log odds. An object that a person boxed, or that scores well, is unlikely to vanish, except at a side.
LINK_BONUS = -3.0
CHECKED_BONUS = 6.0
SCORE_BONUS = 3.0
LEAVING_COST = 3.0
OTHER_LABEL_COST = 2.0
DEGREES_OF_FREEDOM = 10.0


def plain_runs(evidence: Evidence, usable: NDArray[np.bool_]) -> list[Rows]:
    """Link usable boxes of consecutive frames that overlap well, and have no rival."""
    following = {}
    steps = evidence.flow.steps(evidence.states)
    halfway_on, halfway_back = (to_corners(evidence.states + sign * steps / 2) for sign in (1, -1))
    later = np.zeros(0, np.intp)
    for frame in range(evidence.length):
        rows = evidence.at(frame)
        earlier, later = later, rows[usable[rows]]
        if len(earlier) and len(later):
            overlaps = iou(halfway_on[earlier], halfway_back[later])
            close = [overlaps > overlaps.max(axis, keepdims=True) - PLAIN_MARGIN for axis in (0, 1)]
            alone = close[0] & close[1] & (close[0].sum(0) == 1) & (close[1].sum(1, keepdims=True) == 1)
            for one, other in np.argwhere(alone & (overlaps >= PLAIN_IOU)):
                following[int(earlier[one])] = int(later[other])
    return [np.array(chain) for chain in _chains(np.flatnonzero(usable).tolist(), following)]


def link(evidence: Evidence, runs: Sequence[Rows], motion: Motion) -> list[Rows]:
    tracks = list(runs)
    for longest in GAPS if tracks else ():
        tails = _Ends.of(evidence, [track[::-1] for track in tracks], motion)
        heads = _Ends.of(evidence, tracks, motion)
        rooms = np.array([evidence.room(row)[1] for row in tails.rows])
        gaps = heads.frames - tails.frames[:, None]
        one, other = np.nonzero((gaps > 0) & (gaps <= longest) & (heads.frames <= rooms[:, None]))
        gains = np.zeros(gaps.shape)
        gains[one, other] = _log_odds(evidence, tails, heads, one, other, motion).clip(0)
        pairs = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
        following = {int(tail): int(head) for tail, head in pairs if gains[tail, head] > 0}
        tracks = [np.concatenate([tracks[part] for part in chain]) for chain in _chains(range(len(tracks)), following)]
    return tracks


def _chains(items: Sequence[int], following: dict[int, int]) -> list[list[int]]:
    followers = set(following.values())
    chains = [[item] for item in items if item not in followers]
    for chain in chains:
        while chain[-1] in following:
            chain.append(following[chain[-1]])
    return chains


@dataclass(frozen=True)
class _Ends:
    """One end of each track: its state, its velocity beyond the flow in `units`, and the covariance of the two."""

    rows: Rows
    frames: Rows
    states: Floats
    velocities: Floats
    covariances: Floats
    bonus: Floats

    @classmethod
    def of(cls, evidence: Evidence, tracks: Sequence[Rows], motion: Motion) -> "_Ends":
        """Fit a line to each track's first boxes, giving the later ones less weight."""
        places = np.arange(END_BOXES)
        rows = np.array([track[np.minimum(places, len(track) - 1)] for track in tracks])
        real = places < np.array([len(track) for track in tracks])[:, None]
        frames, states = evidence.frames[rows], evidence.states[rows]
        times = (frames - frames[:, :1])[..., None]
        unit = units(states[:, 0])
        flows = evidence.flow.steps(states)
        carried = (np.diff(times, axis=1) * (flows[:, 1:] + flows[:, :-1]) / 2).cumsum(1)
        offsets = (states - states[:, :1] - np.pad(carried, ((0, 0), (1, 0), (0, 0)))) / unit[:, None]
        drift = motion.acceleration * np.abs(times) ** 3
        weights = real[..., None] / (motion.jitter + END_ERROR**2 + drift)
        basis = np.stack([np.ones_like(times), times], -1)
        normal = np.einsum("ntk,ntli,ntlj->nkij", weights, basis, basis)
        normal[..., 1, 1] += 1 / (SPEED_SPREAD * motion.speed)
        covariances = np.linalg.inv(normal)
        fit = np.einsum("nkij,nkj->nki", covariances, np.einsum("ntk,ntlj->nkj", weights * offsets, basis))
        # Neighbouring detections err alike, so no number of them pins a box exactly.
        covariances[..., 0, 0] += END_ERROR**2
        scores = (evidence.boxes.scores[rows] * real).sum(1) / (real.sum(1) + 1)
        bonus = (
            CHECKED_BONUS * np.array([evidence.checked[track].any() for track in tracks])
            + SCORE_BONUS * scores
            - LEAVING_COST * at_border(evidence.boxes.xyxyn[rows[:, 0]])[:, 0]
        )
        return cls(rows[:, 0], frames[:, 0], states[:, 0] + fit[..., 0] * unit, fit[..., 1], covariances, bonus)


def _log_odds(evidence: Evidence, tails: _Ends, heads: _Ends, one: Rows, other: Rows, motion: Motion) -> Floats:
    """Weigh "the head continues the tail" against "one object left and another came, anywhere in the frame"."""
    gap = (heads.frames[other] - tails.frames[one])[:, None].astype(float)
    unit = units((tails.states[one] + heads.states[other]) / 2)
    before, after = tails.covariances[one], heads.covariances[other]
    noise = motion.acceleration
    carried = gap * evidence.flow.steps((tails.states[one] + heads.states[other]) / 2)
    miss = (heads.states[other] - tails.states[one] - carried) / unit - gap * tails.velocities[one]
    turn = heads.velocities[other] - tails.velocities[one]
    miss_variance = before[..., 0, 0] + 2 * gap * before[..., 0, 1] + gap**2 * before[..., 1, 1] + after[..., 0, 0]
    miss_variance += noise * gap**3 / 3
    shared = before[..., 0, 1] + gap * before[..., 1, 1] + after[..., 0, 1] + noise * gap**2 / 2
    turn_variance = before[..., 1, 1] + after[..., 1, 1] + noise * gap
    left = miss - shared / turn_variance * turn
    odds = _log_density(left, miss_variance - shared**2 / turn_variance) - np.log(unit)
    odds += _log_density(turn, turn_variance)
    odds -= _log_density(heads.velocities[other], SPEED_SPREAD * motion.speed + after[..., 1, 1])
    labels = evidence.boxes.labels
    return (
        odds.sum(1)
        + LINK_BONUS
        + (tails.bonus[one] + heads.bonus[other]) / 2
        - np.log(gap[:, 0])
        - OTHER_LABEL_COST * (labels[tails.rows[one]] != labels[heads.rows[other]])
    )


def _log_density(values: Floats, variances: Floats) -> Floats:
    """Student's t, whose long tails forgive one bad box."""
    return -0.5 * np.log(2 * np.pi * variances) - (DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(
        values**2 / variances / DEGREES_OF_FREEDOM
    )
