"""Suspected slips, as the commands show and dismiss them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from salv.backend.home import WORKSPACE, project_folder
from salv.backend.settings import Settings
from salv.core.boxes import centres, corners
from salv.core.errors import SalvError
from salv.core.files import write_atomically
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


def dismiss_slips(settings: Settings, ids: Sequence[str], remote_id: int | None, out: Path | None) -> list[str]:
    from salv.backend.store.database import Store

    if out and not remote_id:
        if not (out / WORKSPACE).is_dir():
            raise SalvError(f"{out} is not the --out folder of `salv annotate`.")
        Slips(out / WORKSPACE).dismiss(ids)
        return [f"Dismissed. Still listed: {len(write_slips(out))}."]
    if out or not remote_id:
        raise SalvError("Give either --project ID, or the --out folder of `salv annotate`.")
    project = next((project for project in Store(settings).projects() if project.remote_id == remote_id), None)
    if project is None:
        raise SalvError(f"{settings.home} has no project {remote_id}. Is SALV_HOME set as it is for `salv serve`?")
    slips = Slips(project_folder(settings.home, project.id))
    slips.dismiss(ids)
    return [f"Dismissed. Still listed: {len(slips.documents())}."]
