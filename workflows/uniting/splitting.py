"""Giving each picture a split, so that frames of one video, and duplicates, are never on both sides."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from salv.core.boxes import Floats
from salv.corpus.listing import Notes
from salv.workflows.export import split_by_media
from salv.workflows.uniting.items import GLANCE_SIDE, Item, with_split

# Correlations of two glances: for a scaled or compressed copy, and for neighbouring frames saved as images.
_COPY, _NEXT_FRAME = 0.97, 0.9
_BANDS, _BITS_A_BAND = 6, 20
_COMPARED_IN_A_BUCKET = 4


def split(items: Sequence[Item], notes: Notes) -> list[Item]:
    """Keep the splits that the sets have. A set without one for validation holds about a fifth of its pictures out."""
    groups, given = _groups(items), defaultdict(set)
    for group, item in zip(groups, items, strict=True):
        given[group].add(item.picture.split)
    splits = {
        group: next((name for name in ("train", "val", "test") if name in own), "") for group, own in given.items()
    }
    names = {group: item.key for group, item in sorted(zip(groups, items, strict=True), key=lambda own: own[1].key)}
    decided: set[int] = set()
    for source in dict.fromkeys(item.source for item in items):
        own = [group for group, item in zip(groups, items, strict=True) if item.source == source]
        has_training = any(splits[group] in ("", "train") for group in own)
        free = [group for group in own if group not in decided and (splits[group] in ("", "train") or not has_training)]
        if free and not (has_training and any(splits[group] == "val" for group in own)):
            sizes = Counter(names[group] for group in free)
            chosen = split_by_media(sizes, {})
            splits |= {group: chosen[names[group]] for group in free}
            for group, item in zip(groups, items, strict=True):
                if item.source == source and splits[group] == "val":
                    notes.add(f"Images held out, since {source} has no validation split", item.picture.file_name)
        decided.update(own)
    placed = []
    for group, item in zip(groups, items, strict=True):
        if len(given[group] - {""}) > 1 and item.picture.split not in ("", splits[group]):
            notes.add("Images moved to the split of their video or their look-alike", item.picture.file_name)
        placed.append(with_split(item, splits[group] or "train"))
    return placed


def _groups(items: Sequence[Item]) -> list[int]:
    glances = np.frombuffer(b"".join(item.glance for item in items), np.uint8).reshape(-1, GLANCE_SIDE**2)
    looks = glances - glances.mean(1, keepdims=True, dtype=np.float32)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 1e-6
    pairs = np.array([*_related(items, looks), *_copies(looks)], int).reshape(-1, 2)
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(items), len(items)))
    return list(connected_components(graph, directed=False)[1].tolist())


def _related(items: Sequence[Item], looks: Floats) -> Iterator[tuple[int, int]]:
    """Pair equal files, frames of one video, and images that follow each other by name and look alike."""
    first: dict[object, int] = {}
    for place, item in enumerate(items):
        yield place, first.setdefault(item.key, place)
        if item.picture.video:
            yield place, first.setdefault((item.source, item.picture.video), place)

    def by_name(place: int) -> tuple[str, int, str]:
        name = items[place].picture.file_name.rpartition("/")[2]
        return items[place].source, len(name), name

    order = sorted(range(len(items)), key=by_name)
    yield from ((one, other) for one, other in pairwise(order) if looks[one] @ looks[other] >= _NEXT_FRAME)


def _copies(looks: Floats) -> Iterator[tuple[int, int]]:
    """Compare only those that fall on the same side of some random planes (Charikar, 2002), to stay linear."""
    planes = np.random.default_rng(0).standard_normal((_BANDS, looks.shape[1], _BITS_A_BAND), np.float32)
    for band in planes:
        buckets: dict[int, list[int]] = defaultdict(list)
        for place, code in enumerate(((looks @ band > 0) @ (1 << np.arange(_BITS_A_BAND))).tolist()):
            others = buckets[code][-_COMPARED_IN_A_BUCKET:]
            yield from ((place, other) for other in others if looks[place] @ looks[other] >= _COPY)
            buckets[code].append(place)
