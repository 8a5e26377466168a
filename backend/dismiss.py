"""`salv dismiss`: a person's word that suspected slips are right as they are, or that mined frames are of no use."""

from collections.abc import Sequence
from pathlib import Path

from salv.backend.home import project_folder
from salv.backend.settings import Settings
from salv.backend.slips import write_slips
from salv.backend.store.database import Store
from salv.backend.targets import find_target
from salv.core.errors import SalvError
from salv.core.files import WORKSPACE, working_in, write_atomically
from salv.workflows.mining.collection import Collection, record_file
from salv.workflows.slips import Slips


def dismiss_slips(
    settings: Settings, ids: Sequence[str], host: str | None, remote_id: int | None, task: int | None, out: Path | None
) -> list[str]:
    if out and not (remote_id or task) and record_file(out).exists():
        return _dismiss_finds(ids, out)
    if out and not (remote_id or task):
        folder = out / WORKSPACE
        if not folder.is_dir():
            raise SalvError(f"{out} is not the --out folder of `salv annotate` or `salv mine`.")
    elif (remote_id or task) and not out:
        store = Store(settings)
        project = find_target(settings, store, host, remote_id, task).stored(settings, store)
        folder = project_folder(settings.home, project.id)
    else:
        raise SalvError("Give either --project ID, or --out with the folder of `salv annotate`.")
    Slips(folder).dismiss(ids)
    return [f"Dismissed. Still listed: {len(write_slips(out) if out else Slips(folder).documents())}."]


def _dismiss_finds(names: Sequence[str], out: Path) -> list[str]:
    with working_in(out):
        collection, stems = Collection(out), {Path(name).name.removesuffix(".jpg") for name in names}
        finds = {find.name.removesuffix(".jpg"): find for find in collection.record.finds}
        if unknown := sorted(stems - finds.keys()):
            raise SalvError(f"{out} has no frame named {unknown[0]}, so nothing was dismissed.")
        for stem in stems:
            finds[stem].dismissed = True
        collection.save()
        if (queue := out / "next.txt").exists():
            left = (name for name in queue.read_text("utf-8").split() if name.removesuffix(".jpg") not in stems)
            write_atomically(queue, "".join(f"{name}\n" for name in left).encode())
    return ["Dismissed. The next runs pass over what looks like the things that moved there."]
