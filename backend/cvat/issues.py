"""SALV's issues in a job: the queue, and notes for a second look."""

import re
import secrets
import time
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from salv.backend.cvat import observing
from salv.backend.cvat.api import Api
from salv.backend.cvat.checks import Contents
from salv.backend.cvat.ledger import Ask, Ledger
from salv.backend.cvat.planning import DOUBLE_IOU
from salv.backend.cvat.rows import overlapping
from salv.backend.remote import Json
from salv.core.errors import SalvError
from salv.core.slips import Slip

_TAG = re.compile(r"\[salv ([0-9a-f]{8})\]$")
CORNER = [0.0, 0.0, 24.0, 24.0]
_MOST_OF_A_KIND = 5

CHECK = "Fix all boxes on this frame{how}, save, then resolve. When no issue is left, reload the page for more."
MARK = "SALV proposes boxes in this job. Please leave this resolved issue, which records that."
DOUBLE = "Two boxes lie on each other here, perhaps from an editor that was not reloaded. Delete one if it is a double."
ENDLESS = "This track ended on a frame that is deleted, so it now runs on. Switch it to outside here."
CROSSED = (
    "Someone saved this job in the very moment in which SALV replaced its own boxes. Reload, and look at whether "
    "the last changes to SALV's boxes before {at} UTC are still there."
)


class LedgerMissingError(SalvError):
    """CVAT shows that SALV wrote something of which it has no record."""


def new_ask(frame: int, message: str, place: Sequence[float] = CORNER, **fields: Any) -> Ask:
    return Ask(tag=secrets.token_hex(4), frame=frame, message=message, place=list(place), **fields)


def slip_message(slip: Slip) -> str:
    doubt = (
        f"This {slip.label} looks like {slip.suggested}" if slip.label else f"A {slip.suggested} may be missing here"
    )
    return f"{doubt} ({min(slip.chance, 0.99):.0%}). Mend it or leave it, then resolve."


def post(api: Api, job: int, ask: Ask) -> int:
    return post_issue(api, job, ask.frame, ask.place, f"{ask.message} [salv {ask.tag}]", ask.kind == "mark")


def post_issue(api: Api, job: int, frame: int, place: Sequence[float], message: str, resolved: bool) -> int:
    left, top, right, bottom = place
    position = [left, top, right, top, right, bottom, left, bottom]
    body = {"job": job, "frame": frame, "position": position, "message": message}
    return int(api.post("issues", body | ({"resolved": True} if resolved else {}))["id"])


def unposted(ledger: Ledger) -> list[Ask]:
    """One that was sent, and is not there yet, may be on its way."""
    waiting = (ask for ask in ledger.asks if ask.issue is None and ask.state == "open")
    return [ask for ask in waiting if time.time() - ask.sent_at >= observing.IN_FLIGHT_S]


def tags_in(api: Api, job: int) -> dict[int, str]:
    """Return the tag of each issue that some SALV made, by the issue's id."""
    first: dict[int, str] = {}
    for comment in api.pages("comments", job_id=job):
        first.setdefault(comment["issue"], comment["message"])
    return {issue: found[1] for issue, message in first.items() if (found := _TAG.search(message))}


def follow(ledger: Ledger, issues: Sequence[Json], api: Api, job: int, disown: bool) -> None:
    """Record what people did with the issues. With `disown`, those of a lost ledger are taken for someone else's."""
    by_id = {issue["id"]: issue for issue in issues}
    if strangers := by_id.keys() - ledger.others_issues - {ask.issue for ask in ledger.asks}:
        tags, asks = tags_in(api, job), {ask.tag: ask for ask in ledger.asks}
        for number in sorted(strangers):
            ask = asks.get(tags.get(number, ""))
            if ask and ask.issue is None:
                ask.issue = number
                continue
            if number in tags and not (ask or disown):
                raise LedgerMissingError(
                    f"Job {job} has an issue from SALV, number {number}, that is in no ledger here."
                )
            if number in tags and not by_id[number]["resolved"]:
                api.delete(f"issues/{number}")
            ledger.others_issues.add(number)
    for ask in (ask for ask in ledger.asks if ask.issue and ask.state != "closed"):
        if issue := by_id.get(ask.issue):
            ask.state = "resolved" if issue["resolved"] else "open"
        elif ask.state == "open":
            ask.state = "skipped"
        if ask.state == "resolved":
            ask.was_resolved = True
            ledger.seen = max(ledger.seen, ask.write)


def faults(contents: Contents) -> list[Ask]:
    """Point out what is wrong, and that only a person may mend."""
    return [*islice(_doubles(contents), _MOST_OF_A_KIND), *islice(_endless(contents), _MOST_OF_A_KIND)]


def _endless(contents: Contents) -> Iterator[Ask]:
    """A segment that a person has edited keeps SALV's end, on a frame that they may then delete."""
    layout = contents.layout
    for held in (held for held in contents.boxed if contents.ledger.is_taken(held.name)):
        end = held.piece.keys[-1]
        if end.outside and end.frame in layout.deleted and (frame := layout.after(end.frame)) is not None:
            yield new_ask(frame, ENDLESS, end.xyxy, kind="fault", about=f"end of {held.name} at {end.frame}")


def _doubles(contents: Contents) -> Iterator[Ask]:
    """Both boxes are people's, or a person was asked to judge them. Ids change in a join, so these go by place."""
    history, members, rows = contents.ledger.history, contents.ledger.members(), contents.rows
    names = [held.name for held in contents.boxed]
    is_derived = np.array([name in history and name not in members for name in names], bool)[rows.owners]
    is_drawn = np.array([name not in history for name in names], bool)[rows.owners] & contents.is_made
    is_stale = np.array([any(v.taken and v.retired for v in history.get(name, ())) for name in names], bool)
    late = rows[is_drawn | (is_stale[rows.owners] & is_derived)]
    derived = rows[is_derived & (~contents.is_own | rows.on(contents.ledger.pinned()))]
    pairs = set()
    for one, other in zip(*overlapping(late, derived, DOUBLE_IOU), strict=True):
        pair = frozenset({late.owners[one], derived.owners[other]})
        if len(pair) == 2 and pair not in pairs:
            pairs.add(pair)
            frame, box = int(late.frames[one]), late.xyxy[one].tolist()
            yield new_ask(frame, DOUBLE, box, kind="fault", about=f"double on {frame} at {box[0]:.0f}, {box[1]:.0f}")
