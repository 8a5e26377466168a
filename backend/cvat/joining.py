"""Joining the segments of each track once its job is finished, and undoing that where a late save needs it."""

import copy
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from salv.backend.cvat import observing
from salv.backend.cvat.checks import Contents
from salv.backend.cvat.labels import Labels
from salv.backend.cvat.layout import Layout
from salv.backend.cvat.ledger import Join, Ledger, Version
from salv.backend.cvat.objects import Held
from salv.backend.cvat.rows import Rows, partners
from salv.backend.remote import Json
from salv.core.boxes import Boxes

_SAME_OBJECT_IOU = 0.4


def segments_of(contents: Contents) -> list[Held]:
    """Return the tracks that began as SALV's, edited or not, and are in no joined track."""
    history, members = contents.ledger.history, contents.ledger.members()
    tracks = (held for held in contents.boxed if held.kind == "tracks" and held.name not in members)
    return [held for held in tracks if held.name in history and not history[held.name][-1].joined]


def find_joins(contents: Contents, tracked: Mapping[int, Boxes]) -> list[Join]:
    """`tracked` are the present proposals, whose track ids say which segments show one object."""
    frames = np.repeat(np.array(list(tracked), int), [len(boxes) for boxes in tracked.values()])
    pixels = Boxes.join(list(tracked.values()))
    proposed, rows = Rows.of(frames, pixels.xyxyn * contents.layout.scale(0)), contents.rows
    votes: dict[str, Counter[int]] = defaultdict(Counter)
    # Where a person has touched a frame, the proposals hold only their boxes. SALV's others go by the frames beside it.
    for shift in (0, -1, 1):
        found = partners(replace(rows, frames=rows.frames + shift), proposed, _SAME_OBJECT_IOU)
        silent = np.array([not votes[held.name] for held in contents.boxed], bool)[rows.owners] & (found >= 0)
        for owner, place in zip(rows.owners[silent].tolist(), found[silent].tolist(), strict=True):
            votes[contents.boxed[owner].name][int(pixels.tracks[place])] += 1

    chains: dict[int, list[list[Held]]] = defaultdict(list)
    for held in sorted(segments_of(contents), key=lambda held: held.shapes[0]["frame"]):
        for track, _ in votes[held.name].most_common(1):
            chain = next((own for own in chains[track] if _goes_on(own, held, contents.layout, contents.labels)), None)
            if chain is None:
                chains[track].append(chain := [])
            chain.append(held)
    long = [chain for own in chains.values() for chain in own if len(chain) > 1]
    return [Join(members={held.name: held.document for held in chain}) for chain in long]


def _goes_on(chain: Sequence[Held], held: Held, layout: Layout, labels: Labels) -> bool:
    """A track has one label, group and value of each fixed attribute, so segments that differ in those stay apart."""
    end, start, chosen = chain[-1].shapes[-1], held.shapes[0], labels.chosen(held.document)
    follows = end["outside"] and end["frame"] <= start["frame"] and not start["outside"]
    # An end gives way to the next start, which must not bend the way that leads to it.
    follows = follows and (
        end["frame"] < start["frame"] or layout.after(chain[-1].shapes[-2:][0]["frame"]) == end["frame"]
    )
    return follows and all(
        own.piece.label == held.piece.label
        and (own.document.get("group") or 0) == (held.document.get("group") or 0)
        and all(chosen.get(spec, value) == value for spec, value in labels.chosen(own.document).items())
        for own in chain
    )


def joined(members: Sequence[Json], labels: Labels) -> Json:
    """Every key frame stays. An attribute that was set in one segment carries on into those that set none."""
    shapes: dict[int, Json] = {}
    carried: dict[int, str] = {}
    for member in sorted(copy.deepcopy(members), key=lambda member: member["frame"]):
        settled: set[int] = set()
        for shape in sorted(member["shapes"], key=lambda shape: shape["frame"]):
            # CVAT fills every key frame with defaults, so one on a hidden key frame says nothing.
            settled = labels.chosen(shape).keys() | (set() if shape["outside"] else settled)
            for attribute in shape["attributes"]:
                spec = attribute["spec_id"]
                carried[spec] = attribute["value"] if spec in settled else carried.get(spec, attribute["value"])
                attribute["value"] = carried[spec]
            shapes[shape["frame"]] = {name: value for name, value in shape.items() if name != "id"}
    fixed = {spec: value for member in members for spec, value in labels.chosen(member).items()}
    return {
        "label_id": members[0]["label_id"],
        "frame": min(shapes),
        "group": members[0].get("group"),
        "source": "auto" if all(member["source"] == "auto" for member in members) else "semi-auto",
        "attributes": [{"spec_id": spec, "value": value} for spec, value in fixed.items()],
        "shapes": list(shapes.values()),
    }


def _as_held(members: Sequence[Json], labels: Labels) -> Held:
    return Held("tracks", joined(members, labels) | {"id": 0}, labels)


def settle_joins(ledger: Ledger, objects: Mapping[str, Held], labels: Labels) -> None:
    """Find the joined tracks that were just created. From then on their members are not SALV's to rewrite."""
    if all(join.name for join in ledger.joins):
        return
    strangers = {held.piece: name for name, held in objects.items() if name not in ledger.history}
    for join in (join for join in ledger.joins if not join.name):
        piece = _as_held(list(join.members.values()), labels).piece
        if name := strangers.pop(piece, None):
            join.name = name
            ledger.history[name] = [Version(piece=piece, born=0, taken=True, joined=True)]
            for version in (ledger.history[member][-1] for member in join.members):
                version.retired, version.retired_at = version.retired or version.born, time.time()
                version.mended = True
    ledger.joins = [join for join in ledger.joins if join.name or time.time() - join.sent_at < observing.IN_FLIGHT_S]


@dataclass
class Repairs:
    """Whole documents, as CVAT takes them."""

    delete: list[Json] = field(default_factory=list)
    update: list[Json] = field(default_factory=list)


def follow_joins(ledger: Ledger, objects: Mapping[str, Held], labels: Labels) -> Repairs:
    """Return what is left to do: delete the members, and cut from a joined track those that a person changed since."""
    repairs = Repairs()
    for join, track in _named(ledger, objects):
        present = {name: objects[name] for name in join.members if name in objects}
        same = {
            n for n, held in present.items() if held.fingerprint == Held("tracks", join.members[n], labels).fingerprint
        }
        # SALV deletes the members together, so one that went before the others was deleted by a person.
        staying = {n: own for n, own in join.members.items() if n in same or not (same or n in present)}
        if staying != join.members:
            if track and track.fingerprint == _as_held(list(join.members.values()), labels).fingerprint:
                if staying:
                    repairs.update.append(joined(list(staying.values()), labels) | {"id": track.document["id"]})
                else:
                    repairs.delete.append(track.document)
                continue
            join.members = staying
        repairs.delete += [present[name].document for name in sorted(same)]
    return repairs


def _named(ledger: Ledger, objects: Mapping[str, Held]) -> Iterator[tuple[Join, Held | None]]:
    return ((join, objects.get(join.name)) for join in ledger.joins if join.name and join.members)
