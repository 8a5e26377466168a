"""Opinions on a box's class, and how several become one."""

import heapq
import math
from collections.abc import Iterable, Mapping, Sequence

Chances = Mapping[str, float]
"""The likeliest labels with their probabilities, best first. Empty where no labels were weighed against each other."""

MOST_CHOICES = 6
# Below this, the best label is more likely wrong than right.
SURE_CHANCE = 0.5
_LEAST_CHANCE = 1e-5
_CHOICES_SHOWN = 3
_LEAST_SHOWN = 0.01


def likeliest(chances: Iterable[tuple[str, float]]) -> Chances:
    return {name: round(chance, 5) for name, chance in heapq.nlargest(MOST_CHOICES, chances, lambda pair: pair[1])}


def best(chances: Chances) -> str:
    return max(chances, key=chances.__getitem__)


def certainty(chances: Chances) -> float:
    return max(chances.values(), default=1.0)


def pool(opinions: Sequence[Chances], weights: Sequence[float]) -> Chances:
    """Multiply the opinions, each to the power of its weight. Weights that add up to 1 suit witnesses who err alike."""
    logits = dict.fromkeys((name for opinion in opinions for name in opinion), 0.0)
    of_the_rest = 0.0
    for opinion, weight in zip(opinions, weights, strict=True):
        if opinion:
            rest = max(1 - sum(opinion.values()), _LEAST_CHANCE)
            of_the_rest += weight * math.log(rest)
            # A label that an opinion leaves out is no likelier than its last, or than all that it leaves over.
            unlisted = min(rest, *opinion.values()) / 2
            for name in logits:
                logits[name] += weight * math.log(max(opinion.get(name, unlisted), _LEAST_CHANCE))
    odds = {name: math.exp(logit) for name, logit in logits.items()}
    total = sum(odds.values()) + math.exp(of_the_rest)
    return likeliest((name, own / total) for name, own in odds.items())


def in_words(chances: Chances) -> str:
    ranked = list(likeliest(chances.items()).items())[:_CHOICES_SHOWN]
    shown = [f"{name} {min(chance, 0.99):.0%}" for name, chance in ranked if chance >= min(_LEAST_SHOWN, ranked[0][1])]
    return ("" if certainty(chances) >= SURE_CHANCE else "not sure: ") + ", ".join(shown)
