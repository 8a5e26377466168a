"""The contact sheet: a page with every kept frame, and why it was kept."""

from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from salv.core.boxes import Boxes
from salv.core.frames import Check
from salv.workflows.mining.collection import IMAGES, Collection
from salv.workflows.mining.finds import Find
from salv.workflows.pages import write_page

SHEET = "contact-sheet.html"


def write_sheet(collection: Collection, checks: Mapping[str, Check]) -> Path:
    """It shows the images themselves, which the browser loads as they come into view."""
    finds = [find for find in collection.record.finds if find.settled and collection.path(find.name).exists()]
    cards = [_card(find, checks.get(find.name)) for find in sorted(finds, key=lambda own: (own.source, own.number))]
    groups = {
        "To label": [card for card in cards if not card["state"]],
        "Checked or dismissed": [card for card in cards if card["state"]],
    }
    template, scores = Path(__file__).with_name("sheet.html"), collection.record.scores
    write_page(collection.out / SHEET, template, groups=groups, scores=scores, images=IMAGES, count=len(cards))
    return collection.out / SHEET


def _card(find: Find, check: Check | None) -> dict[str, object]:
    boxes = check.boxes if check else Boxes.of(**find.boxes)
    marks = [("zone", zone, "") for zone in find.zones]
    marks += [("box", box, label if check else f"{label} {score:.0%}") for box, label, score in boxes.rows()]
    marks += [("shape", box, label) for box, label, _ in Boxes.of(**find.shapes).rows()]
    marks += [("missed", subject.xyxyn, "") for subject in find.subjects]
    when = f"{find.seen_at:%Y-%m-%d %H:%M:%S} UTC" if find.seen_at else timedelta(seconds=int(find.seconds))
    state = "checked" if check else "dismissed" if find.dismissed else ""
    return {"find": find, "marks": marks, "when": when, "state": state}
