"""Bringing a ledger up to date with what its job holds: which writes landed, and what people have taken over."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from salv.backend.cvat.layout import Layout
from salv.backend.cvat.ledger import Ledger, Request, Version
from salv.backend.cvat.objects import Held, Key, Piece, shown_rows
from salv.backend.cvat.rows import overlapping

# A request whose reply never came may still be at work in CVAT for this long.
IN_FLIGHT_S = 30.0
_CONFIRMED_IOU = 0.5


def settle(ledger: Ledger, objects: Mapping[str, Held]) -> None:
    """Record the outcome of the last write, unless it can't be known yet. CVAT takes a request whole or not at all."""
    request = ledger.sending
    if request is None:
        return
    if request.action == "create":
        names = _find_created(request.pieces, [own for name, own in objects.items() if name not in ledger.history])
        landed = request.answered or any(names)
    else:
        names = list(request.names)
        as_before = (n in objects and objects[n].is_just(ledger.history[n][-1].piece) for n in request.names)
        landed = request.answered or not any(as_before)
    if landed:
        _record(ledger, request, names)
    if landed or time.time() - request.sent_at >= IN_FLIGHT_S:
        ledger.sending = None


def _record(ledger: Ledger, request: Request, names: Sequence[str | None]) -> None:
    for name in request.names:
        ledger.retire(name)
    for place, piece in enumerate(request.pieces if request.action != "delete" else ()):
        # One that can't be found was deleted before SALV learnt its id.
        ledger.add(names[place] or f"unknown {ledger.writes} {place}", piece)
    if request.owes is not None:
        ledger.owed = request.owes


def _find_created(pieces: Sequence[Piece], strangers: Sequence[Held]) -> list[str | None]:
    """Go by key frames in common, since a person may have edited an object already."""
    places = defaultdict(list)
    for place, piece in enumerate(pieces):
        for key in piece.keys:
            places[key].append(place)
    fits = [
        (own.is_just(pieces[place]), shared, own.document["id"], place, own.name)
        for own in strangers
        for place, shared in Counter(place for key in own.piece.keys for place in places.get(key, ())).items()
    ]
    names: list[str | None] = [None] * len(pieces)
    used = set()
    for *_, place, name in sorted(fits, reverse=True):
        if names[place] is None and name not in used:
            names[place] = name
            used.add(name)
    return names


def forget_outdated(ledger: Ledger, objects: Mapping[str, Held]) -> None:
    """What has changed since a backup may have been changed by SALV, and must not pass for a person's edit."""
    for name, version in ledger.own().items():
        if not (name in objects and objects[name].is_just(version.piece)):
            del ledger.history[name]
    ledger.sending, ledger.owed, ledger.gaps, ledger.is_restored = None, [], [], False
    ledger.joins = [join for join in ledger.joins if join.name]


def observe(ledger: Ledger, objects: Mapping[str, Held], layout: Layout) -> None:
    """Mark what people have edited or deleted. An editor that was open during a write saves an older version."""
    own, members, deleted = ledger.own(), ledger.members(), []
    for name, versions in ledger.history.items():
        held = objects.get(name)
        if name in members or (held and versions[-1].joined):
            continue
        if held is None:
            if (name in own or ledger.is_taken(name)) and name not in ledger.gone:
                deleted.append(name)
        elif not (name in own and held.is_just(own[name].piece)):
            ledger.gone.discard(name)
            fitting = _best_fitting(versions, set(held.piece.keys)) or versions
            fitting[-1].taken = True
            ledger.seen = max(ledger.seen, fitting[0].born)
    if deleted:
        _take_deleted(ledger, deleted, objects, layout)


def _take_deleted(ledger: Ledger, names: Sequence[str], objects: Mapping[str, Held], layout: Layout) -> None:
    """A deletion names only an id, so it counts for each version that no check has shown to be a real object."""
    keys_of_strangers = {key for name, own in objects.items() if name not in ledger.history for key in own.piece.keys}
    checked = shown_rows([own for own in objects.values() if own.has_box_label], layout)
    checked = checked[checked.on(ledger.checks("resolved"))]
    for name in names:
        versions = ledger.history[name]
        ledger.gone.add(name)
        ledger.seen = max(ledger.seen, versions[0].born)
        # Merging and splitting carry the key frames over to new ids.
        if merged := _best_fitting(versions, keys_of_strangers):
            merged[-1].taken = True
            continue
        versions[-1].taken = True
        for version in versions[:-1]:
            version.taken |= not len(overlapping(version.piece.rows(layout), checked, _CONFIRMED_IOU)[0])


def _best_fitting(versions: Sequence[Version], keys: set[Key]) -> list[Version]:
    """Return those that have the most of these key frames, and of those the ones on the most similar frames."""
    frames = {key.frame for key in keys}
    fits = [(len(keys & set(own.piece.keys)), -len(frames ^ {key.frame for key in own.piece.keys})) for own in versions]
    return [version for version, fit in zip(versions, fits, strict=True) if fit == max(fits) and fit[0]]
