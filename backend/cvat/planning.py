"""Working out the writes that turn SALV's own objects in a job into the wanted ones, and leave all others alone."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from salv.backend.cvat.checks import Contents
from salv.backend.cvat.objects import Piece
from salv.backend.cvat.rows import Places, Rows, groups, overlapping, partners
from salv.core.boxes import Boxes, paired_iou
from salv.tracking.keyframes import key_places

# Two models' boxes of one object overlap at least this much. Those of two objects hardly ever overlap as a double does.
_SAME_OBJECT_IOU = 0.4
DOUBLE_IOU = 0.7
# A proposal that is this close to the one before, on every frame, is not worth a write.
_UNCHANGED_IOU = 0.96


@dataclass(frozen=True)
class Wish:
    """New `proposals` for some frames, of which those to be `queued` get pieces of their own.

    Elsewhere SALV's boxes stay as they are, unless they need mending. So do those on the frames that people are asked
    for, have checked, or have touched; only when `clearing` do the last of these lose SALV's boxes.
    """

    proposals: Mapping[int, Boxes] = field(default_factory=dict)
    queued: Set[int] = frozenset()
    clearing: bool = False


@dataclass(frozen=True)
class Plan:
    """`blinded` are the boxes that go from frames where a person may have seen and accepted them."""

    delete: dict[str, Piece]
    update: dict[str, Piece]
    create: list[Piece]
    blinded: Rows

    def __bool__(self) -> bool:
        return bool(self.delete or self.update or self.create)


def plan_writes(contents: Contents, wish: Wish, started: bool) -> Plan:
    """In a job that is `started`, each old object lives on under its own id, for an open editor to edit or delete."""
    layout, ledger = contents.layout, contents.ledger
    own = ledger.own()
    names, old = list(own), [version.piece for version in own.values()] + ledger.owed
    old_rows = [piece.rows(layout) for piece in old]
    rows = Rows.owned(old_rows)
    pinned = ledger.pinned()
    frozen = pinned | contents.touched
    scope = (wish.proposals.keys() & set(layout.numbers.tolist())) - (pinned if wish.clearing else frozen)

    born = np.array([version.born for version in own.values()] + [ledger.writes + 1] * len(ledger.owed), int)
    mended = _needing_mending(contents, rows, born[rows.owners], pinned)
    replaced = rows.on(scope)
    kept = rows[~mended & ~replaced]
    new, labels, parents = _new_rows(contents, {f: wish.proposals[f] for f in sorted(scope)}, rows[~mended & replaced])

    # Each draft has a label, its rows, and for each row the old object that it stands for.
    drafts = [
        (old[kept.owners[places[0]]].label, kept[places], kept.owners[places])
        for places in groups(kept.owners, _stretches(kept, wish.queued))
    ]
    segments = groups(new.owners, labels, _stretches(new, frozen | wish.queued))
    for places in _apart(segments, parents) if started else segments:
        drafts.append((int(labels[places[0]]), _with_keys(new[places], contents), parents[places]))
    heirs = _heirs([inherited for _, _, inherited in drafts], len(names))

    update, create = {}, []
    for place, (label, wanted, _) in enumerate(drafts):
        piece, parent = Piece.of(label, wanted, layout), heirs.get(place)
        if parent is None:
            create.append(piece)
        elif not _is_as_good(old[parent], old_rows[parent], piece, contents):
            update[names[parent]] = piece
    delete = {names[owner]: old[owner] for owner in sorted(set(range(len(names))) - set(heirs.values()))}
    hidden = [key for piece in old for key in piece.keys if not key.outside and key.frame in pinned]
    hidden = [key for key in hidden if key.frame in layout.deleted]
    blinded = [
        rows[(mended | replaced) & rows.on(frozen)],
        Rows.of([k.frame for k in hidden], [k.xyxy for k in hidden]),
    ]
    return Plan(delete, update, create, Rows.join(blinded))


def _needing_mending(contents: Contents, rows: Rows, born: NDArray[np.int_], pinned: Set[int]) -> NDArray[np.bool_]:
    """Find SALV's boxes that double a person's, or that stand for what a person has deleted."""
    ledger, unpinned, found = contents.ledger, ~rows.on(pinned), np.zeros(len(rows), bool)
    for name, versions in ledger.history.items():
        for version in (own for own in versions if own.taken and own.retired and not own.mended):
            stale = version.piece.rows(contents.layout)
            held = contents.objects.get(name)
            # A person is asked about a pinned frame anyway, so there only a double must go.
            doubled = rows.on(held.piece.rows(contents.layout).frames if held else ())
            later = np.flatnonzero((born >= version.retired) & rows.on(stale.frames) & (unpinned | doubled))
            found[later[partners(rows[later], stale, _SAME_OBJECT_IOU) >= 0]] = True
    doubles, _ = overlapping(rows, contents.rows[~contents.is_own & ~contents.is_phantom], DOUBLE_IOU)
    found[doubles] |= unpinned[doubles]
    return found


def _new_rows(contents: Contents, proposals: Mapping[int, Boxes], old: Rows) -> tuple[Rows, NDArray[np.int_], Places]:
    """Return the proposals that people have not made or refused, with their labels and the old objects they replace."""
    layout, ids = contents.layout, contents.labels.ids
    boxes = Boxes.join(list(proposals.values()))
    frames = np.repeat(np.array(list(proposals), int), [len(own) for own in proposals.values()])
    pixels = [own.xyxyn * layout.scale(frame) for frame, own in proposals.items() if len(own)]
    tracks = np.where((boxes.tracks > 0) & layout.is_video, boxes.tracks, np.arange(-len(boxes), 0))
    rows = replace(Rows.of(frames, np.vstack(pixels) if pixels else ()), owners=tracks)
    labels = np.array([ids.get(name, 0) for name in boxes.labels.tolist()], int)

    theirs = contents.rows[~contents.is_own & ~contents.is_phantom]
    # The old boxes compete for the new ones, so that a deleted duplicate does not take its real neighbour along.
    others = Rows.join([old, theirs, _refused(contents)])
    places = partners(rows, others, _SAME_OBJECT_IOU)
    free = (places < len(old)) & (labels > 0)
    free[overlapping(rows, theirs, DOUBLE_IOU)[0]] = False
    return rows[free], labels[free], np.append(old.owners, -1)[places[free]]


def _refused(contents: Contents) -> Rows:
    """Return the boxes that people have deleted, or ended: one a frame for each object."""
    parts = []
    for name, versions in contents.ledger.history.items():
        if taken := [own.piece for own in versions[::-1] if own.taken and own.piece.label in contents.labels.names]:
            rows = Rows.join([piece.rows(contents.layout) for piece in taken])
            rows = rows[np.unique(rows.frames, return_index=True)[1]]
            held = contents.objects.get(name)
            parts.append(rows[~rows.on(held.piece.rows(contents.layout).frames)] if held else rows)
    return Rows.join(parts)


def _stretches(rows: Rows, borders: Collection[int]) -> Places:
    """Number the frames so that each border has a number to itself, as has each stretch between two."""
    return 2 * np.searchsorted(sorted(borders), rows.frames) + rows.on(borders)


def _apart(segments: Sequence[Places], parents: Places) -> Iterator[Places]:
    """Cut a segment that has the most of several old objects, where it goes on from one to the next."""
    homes = {parent: segment for segment, parent in _shares([parents[places] for places in segments])[::-1]}
    for segment, places in enumerate(segments):
        old, starts = np.unique(parents[places], return_index=True)
        yield from np.split(places, np.sort(starts[[homes.get(parent) == segment for parent in old.tolist()]])[1:])


def _shares(parents: Sequence[Places]) -> list[tuple[int, int]]:
    """Return the pairs of a position and an old object, those with most frames in common first."""
    counts = Counter((place, parent) for place, own in enumerate(parents) for parent in own[own >= 0].tolist())
    return [pair for pair, _ in counts.most_common()]


def _with_keys(rows: Rows, contents: Contents) -> Rows:
    keyed = np.zeros(len(rows), bool)
    for run in contents.layout.runs(rows.frames):
        keyed[run[key_places(rows.frames[run], rows.xyxy[run])]] = True
    return replace(rows, keyed=keyed)


def _heirs(parents: Sequence[Places], count: int) -> dict[int, int]:
    """Give each of the first `count` old objects to the draft that has most of it. Return them by draft."""
    heirs: dict[int, int] = {}
    given = set()
    for draft, parent in _shares(parents):
        if parent < count and draft not in heirs and parent not in given:
            heirs[draft] = parent
            given.add(parent)
    return heirs


def _is_as_good(old: Piece, old_rows: Rows, new: Piece, contents: Contents) -> bool:
    if old == new:
        return True
    rows = new.rows(contents.layout)
    same_ends = [key.frame for key in old.keys if key.outside] == [key.frame for key in new.keys if key.outside]
    if old.label != new.label or not same_ends or not np.array_equal(old_rows.frames, rows.frames):
        return False
    is_whole = old_rows.keyed.sum() == sum(not key.outside for key in old.keys)
    return bool(is_whole and (paired_iou(old_rows.xyxy, rows.xyxy) >= _UNCHANGED_IOU).all())
