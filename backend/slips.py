"""Suspected slips, as the commands show them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from salv.core.boxes import centres, corners
from salv.core.files import WORKSPACE, write_atomically
from salv.workflows.slips import SLIPS_FILE, Slips

_MOST_DESCRIBED = 10


def describe_slips(documents: Sequence[Mapping[str, Any]], rest_in: str) -> Iterator[str]:
    if documents:
        yield f"{len(documents)} for a second look. Mend each, or if it is right, pass its id to `salv dismiss`."
    for slip in documents[:_MOST_DESCRIBED]:
        across, down = centres(corners(slip["xyxyn"]))[0]
        found = "a track of {suggested} has no box" if slip["label"] is None else "{label} looks like {suggested}"
        yield f"{slip['id']}  {found.format(**slip)}, {across:.0%} across and {down:.0%} down: {slip['link']}"
    if len(documents) > _MOST_DESCRIBED:
        yield f"The other {len(documents) - _MOST_DESCRIBED} are in {rest_in}."


def write_slips(out: Path) -> list[dict[str, Any]]:
    """Put the list beside the other results of `salv annotate`, and return it."""
    documents = Slips(out / WORKSPACE).documents()
    write_atomically(out / SLIPS_FILE, json.dumps(documents, indent=2).encode())
    return documents
