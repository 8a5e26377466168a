"""Proposing the common labels, from names and from what each set's detector makes of the other sets' boxes."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from salv.core.labels import Label, classes_for, fold, is_wide
from salv.workflows.uniting.evidence import Evidence
from salv.workflows.uniting.mapping import Choice, LabelMap

# The mean of two average precisions from which differently named labels are one. With boxes on one side only, there
# is one average precision, which counts for less.
_SAME_FIT, _ONE_SIDED = 0.4, 0.7
# And as a share of the detectors' on their own boxes. Two look-alikes that are both in the pictures reach about a half.
_OF_OWN_FIT = 0.65
# One name means two things if each detector finds its own boxes, and next to none of the other's.
_ABLE_FIT, _ALIEN_FIT, _LEAST_BOXES = 0.5, 0.03, 8
# A label covers others if it fires on most of their boxes, they land mostly on its, and each explains some of it.
_COVERS, _PART = 0.6, 0.2
_MERE_NUMBER = re.compile(r"(class|label|category|cls|id)?\W*\d+")


class Member(NamedTuple):
    source: str
    label: str


class _Link(NamedTuple):
    """With `covers`, `one` is the wider label."""

    strength: float
    one: Member
    other: Member
    why: str
    covers: bool = False


@dataclass(frozen=True)
class _Pair:
    """Two sets. `evidence` is by the detector's set, and then the set that it looked at."""

    one: str
    other: str
    labels: Mapping[str, Sequence[str]]
    evidence: Mapping[tuple[str, str], Evidence]
    kin: Mapping[Member, str]

    def turned(self) -> "_Pair":
        return _Pair(self.other, self.one, self.labels, self.evidence, self.kin)

    def fits(self, own: str, theirs: str) -> list[float]:
        """Return the average precision of each detector on the other's boxes, where there are any."""
        there, here = self.evidence.get((self.one, self.other)), self.evidence.get((self.other, self.one))
        ways = [(there, own, theirs), (here, theirs, own)]
        return [seen.of(fired, on).fit for seen, fired, on in ways if seen and seen.boxes.get(on)]

    def likeness(self, own: str, theirs: str) -> float:
        """Where the base weights know both labels, they have seen far more than either set's detector, and decide."""
        fits = self.fits(own, theirs)
        fit = math.sqrt(math.prod(fits)) if len(fits) == 2 else _ONE_SIDED * sum(fits)
        at_home = [e.of(n, n).fit for e, n in self._at_home(own, theirs) if e and e.boxes.get(n)]
        fit *= fit >= _OF_OWN_FIT * math.prod(at_home) ** (1 / max(len(at_home), 1))
        kin = self.kin.get(Member(self.one, own)), self.kin.get(Member(self.other, theirs))
        return fit if None in kin else max(fit, _SAME_FIT) * (kin[0] == kin[1])

    def _at_home(self, own: str, theirs: str) -> list[tuple[Evidence | None, str]]:
        return [(self.evidence.get((name, name)), label) for name, label in ((self.one, own), (self.other, theirs))]

    def are_two_things(self, own: str, theirs: str) -> bool:
        at_home = self._at_home(own, theirs)
        able = all(e and e.boxes.get(n, 0) >= _LEAST_BOXES and e.of(n, n).fit >= _ABLE_FIT for e, n in at_home)
        return able and max(self.fits(own, theirs), default=1) < _ALIEN_FIT and self.likeness(own, theirs) < _SAME_FIT

    def is_part(self, wide: str, narrow: str) -> bool:
        there, here = self.evidence.get((self.one, self.other)), self.evidence.get((self.other, self.one))
        if not (there and here and there.boxes.get(narrow, 0) >= _LEAST_BOXES):
            return False
        back = here.of(narrow, wide)
        return there.of(wide, narrow).recall >= _COVERS and back.precision >= _COVERS and back.recall >= _PART

    def link(self, strength: float, own: str, theirs: str, why: str, covers: bool = False) -> _Link:
        figures = " and ".join(f"{fit:.2f}" for fit in self.fits(own, theirs))
        why += f"; the detectors agree with AP {figures}" if figures else ""
        kin = self.kin.get(Member(self.one, own))
        why += (
            f"; the base weights take both for {kin}" if kin and kin == self.kin.get(Member(self.other, theirs)) else ""
        )
        return _Link(strength, Member(self.one, own), Member(self.other, theirs), why, covers)


def propose_mapping(
    labels: Mapping[str, Sequence[str]], evidence: Mapping[tuple[str, str], Evidence], kin: Mapping[Member, str]
) -> LabelMap:
    """`labels` are by set, and `kin` gives the class of the base weights that a label is, if it is any.

    Two labels of one set become one only under another set's label that covers both.
    """
    whys: dict[Member, list[str]] = defaultdict(list)
    links = [link for names in combinations(labels, 2) for link in _links(_Pair(*names, labels, evidence, kin), whys)]
    groups = {Member(source, label): [Member(source, label)] for source, own in labels.items() for label in own}
    wide = set()
    for link in sorted(links, key=lambda link: -link.strength):
        one, other = groups[link.one], groups[link.other]
        if one is not other and (link.covers or not {m.source for m in one} & {m.source for m in other}):
            one += other
            groups |= dict.fromkeys(other, one)
            wide |= {link.one} if link.covers else set()
            verbs = ("covers", "is part of") if link.covers else ("is", "is")
            whys[link.one].append(f"{verbs[0]} {link.other.label} of {link.other.source}: {link.why}")
            whys[link.other].append(f"{verbs[1]} {link.one.label} of {link.one.source}: {link.why}")

    def chief(group: Sequence[Member]) -> Member:
        return max(group, key=lambda own: (own in wide, _is_word(own.label), len(labels[own.source])))

    chiefs = {member: chief(group) for member, group in groups.items()}
    uses = Counter(fold(own.label) for own in set(chiefs.values()))
    mapping: LabelMap = {source: {} for source in labels}
    for member, own in chiefs.items():
        name = own.label if uses[fold(own.label)] == 1 else f"{own.label} ({own.source})"
        mapping[member.source][member.label] = Choice(name, ". ".join(whys[member]))
    return mapping


def _is_word(label: str) -> bool:
    return not _MERE_NUMBER.fullmatch(fold(label))


def _spelling(label: str) -> str:
    return re.sub(r"[\s-]+", "", fold(label)).removesuffix("s")


def _links(pair: _Pair, whys: dict[Member, list[str]]) -> Iterator[_Link]:
    free = {source: list(pair.labels[source]) for source in (pair.one, pair.other)}

    def take(link: _Link) -> _Link:
        for source, label in (link.one, link.other):
            free[source] = [own for own in free[source] if own != label]
        return link

    for own, theirs in _namesakes(pair):
        if own not in free[pair.one] or theirs not in free[pair.other]:
            continue
        if pair.are_two_things(own, theirs):
            for member, source in ((Member(pair.one, own), pair.other), (Member(pair.other, theirs), pair.one)):
                whys[member].append(
                    f"CHECK: {source} has this name too, but neither detector fires on the other's boxes"
                )
        else:
            yield take(
                pair.link(3, own, theirs, "the same name" if _spelling(own) == _spelling(theirs) else "a synonym")
            )
    for way in (pair, pair.turned()):
        for label in list(free[way.one]):
            if len(parts := _parts_of(way, label, free[way.other])) > 1:
                yield from (take(way.link(2, label, part, "CHECK: one label for several", True)) for part in parts)
    rows, columns = free[pair.one], free[pair.other]
    likeness = np.array([[pair.likeness(own, theirs) for theirs in columns] for own in rows]).reshape(
        len(rows), len(columns)
    )
    for row, column in zip(*linear_sum_assignment(likeness * (likeness >= _SAME_FIT), maximize=True), strict=True):
        if likeness[row, column] >= _SAME_FIT:
            yield pair.link(likeness[row, column], rows[row], columns[column], "by evidence alone")


def _meant(label: str, others: Sequence[str]) -> list[str]:
    return [others[place] for place in classes_for([Label(label)], others)[label]] if _is_word(label) else []


def _namesakes(pair: _Pair) -> Iterator[tuple[str, str]]:
    """Equal names come first. A class's number says nothing about another set's."""
    own, theirs = ([label for label in pair.labels[source] if _is_word(label)] for source in (pair.one, pair.other))
    for spell in (str, _spelling):
        spellings = {spell(label): label for label in theirs}
        yield from ((label, spellings[spell(label)]) for label in own if spell(label) in spellings)
    yield from ((label, meant[0]) for label in own if len(meant := _meant(label, theirs)) == 1 and not is_wide(label))
    yield from ((meant[0], label) for label in theirs if len(meant := _meant(label, own)) == 1 and not is_wide(label))


def _parts_of(pair: _Pair, label: str, candidates: Sequence[str]) -> list[str]:
    def is_closest(part: str) -> bool:
        return max(pair.labels[pair.one], key=lambda own: pair.likeness(own, part)) == label

    named = _meant(label, candidates)
    return [part for part in candidates if part in named or (pair.is_part(label, part) and is_closest(part))]
