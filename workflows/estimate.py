"""Estimating the quality of the unchecked frames.

Audits test the proposals of earlier rounds, which were worse than today's. So they are not averaged: they measure how
many mistakes there are for each one that the scores lead SALV to expect, and that ratio is applied to today's scores.
This is a ratio estimator (Cochran, Sampling Techniques, chapter 6), with a gamma posterior for the ratio.
"""

from collections.abc import Sequence

import numpy as np

from salv.core.boxes import Floats
from salv.core.frames import Sighting
from salv.core.survey import Survey
from salv.selectors.audits import CLOSING_AUDITS
from salv.workflows.forecasts import Outcome
from salv.workflows.policy import Policy
from salv.workflows.quality import Quality

# Before any audit the ratio is 1, as surely as if this many mistakes had been counted.
_PRIOR_MISTAKES = 1.0
# Mistakes come in bunches, so that they vary at least this many times more than independent ones would.
_LEAST_BUNCHING = 1.5
# The ratio changes from one model to the next by about this much, as a logarithm.
_DRIFT = 0.25
# Mistakes a frame fall about as this power of the number of checked frames: 0.3 to 1 on the benchmark's clips.
_LEARNING_POWER = 0.6
_DRAWS = 4000
_TAIL = 0.05


def estimate(survey: Survey, sample: Sequence[Sighting], outcomes: Sequence[Outcome], policy: Policy) -> Quality:
    """`sample` holds the proposals on all open frames, or on a random draw of them."""
    audits = [outcome for outcome in outcomes if outcome.forecast.reason != "selector"]
    scale = survey.open_count / max(len(sample), 1)
    random = np.random.default_rng(0)
    weights = np.array([audit.weight for audit in audits])
    drift = random.lognormal(0, _DRIFT, _DRAWS)
    false, missed = (
        scale
        * sum(getattr(sighting.doubt, kind) for sighting in sample)
        * drift
        * _ratios(
            np.array([getattr(audit.review, kind) for audit in audits]),
            np.array([getattr(audit.forecast.doubt, kind) for audit in audits]),
            weights,
            random,
        )
        for kind in ("false", "missed")
    )
    proposed = scale * sum(len(sighting.boxes) for sighting in sample)
    false = false.clip(max=proposed)
    right, checked = proposed - false, sum(len(check.boxes) for check in survey.checks.values())
    f1 = _share(2 * right, false + missed)
    overall = _share(2 * (right + checked), false + missed)

    known = bool(audits) or not survey.open_count
    low, high = np.quantile(f1, [_TAIL, 1 - _TAIL]) if known else (0, 1)
    closing = sum(audit.forecast.reason == "closing audit" for audit in audits)
    sure = np.quantile(overall, _TAIL) >= policy.target_f1
    done = not survey.open_count or (sure and closing >= CLOSING_AUDITS)
    caution = float(np.quantile(false + missed, 1 - _TAIL) / max(np.median(false + missed), 1e-9))
    frames, seconds = _work_left(survey, checked, np.median([right, false, missed], axis=1), caution, policy)
    return Quality(
        f1=_rounded(f1),
        low=round(float(low), 4),
        high=round(float(high), 4),
        audited=len(audits),
        precision=_rounded(_share(right, false)),
        recall=_rounded(_share(right, missed)),
        overall_f1=_rounded(overall),
        target_f1=policy.target_f1,
        state="done" if done else "confirming" if sure and audits else "working",
        frames_left=0 if done else frames if known else None,
        seconds_left=0 if done else round(seconds) if known else None,
    )


def _ratios(found: Floats, expected: Floats, weights: Floats, random: np.random.Generator) -> Floats:
    """Draw from the belief about how many mistakes are found for each one that is expected."""
    ratio = (weights @ found + _PRIOR_MISTAKES) / (weights @ expected + _PRIOR_MISTAKES)
    scatter = weights @ (found - ratio * expected) ** 2 / (weights @ found + _PRIOR_MISTAKES)
    bunching = max(_LEAST_BUNCHING, float(scatter))
    # Down-weighted audits still vary less than their weights alone suggest.
    bunching *= weights @ weights / weights.sum() if len(weights) else 1
    shape, rate = (weights @ counts / bunching + _PRIOR_MISTAKES for counts in (found, expected))
    return random.gamma(shape, 1 / rate, _DRAWS)


def _work_left(survey: Survey, checked: int, counts: Floats, caution: float, policy: Policy) -> tuple[int, float]:
    """Return the frames, and seconds, until the target is surely met and a closing round has confirmed it.

    `caution` is how many times the likely mistakes can't be ruled out. Later audits narrow that.
    """
    (right, false, missed), costs, total = counts, policy.costs, survey.open_count
    if not total:
        return 0, 0
    more = np.unique(np.geomspace(1, total + 1, 400).round()) - 1
    easier = (1 + more / max(len(survey.checks), 1)) ** -_LEARNING_POWER
    mistakes = (false + missed) * easier * caution ** np.sqrt(easier) * (1 - more / total)
    met = _share(2 * (checked + right + missed) - mistakes, mistakes) >= policy.target_f1
    frames = min(total, int(more[met.argmax()]) + CLOSING_AUDITS)
    steps = np.linspace(0, frames, 50)
    fixing = (costs.remove * false + costs.draw * missed) / total * np.interp(steps, more, easier).mean()
    return frames, frames * (costs.scan + float(fixing))


def _share(good: Floats, bad: Floats) -> Floats:
    return np.divide(good, good + bad, out=np.ones(len(good)), where=good + bad > 0)


def _rounded(draws: Floats) -> float:
    return round(float(np.median(draws)), 4)
