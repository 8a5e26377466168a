"""Writing the united data set."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from salv.core.files import write_atomically
from salv.core.images import encode_jpeg, read_image
from salv.core.progress import Progress
from salv.corpus.formats import FORMATS
from salv.corpus.picture import safe_stem
from salv.workflows.uniting.items import Item

# What every tool opens. Other images are saved again as JPEG.
_COMMON_SUFFIXES = (".jpg", ".jpeg", ".png")


def image_name(item: Item) -> str:
    """Two sets may use one file name, so the key is part of it."""
    suffix = item.image.suffix.lower() if item.image.suffix.lower() in _COMMON_SUFFIXES else ".jpg"
    parts = safe_stem(item.source), safe_stem(PurePosixPath(item.picture.file_name).stem), item.key[:8]
    return "-".join(filter(None, parts)) + suffix


def image_bytes(item: Item) -> bytes:
    is_common = item.image.suffix.lower() in _COMMON_SUFFIXES
    return item.image.read_bytes() if is_common else encode_jpeg(read_image(item.image))


def write_union(out: Path, kind: str, labels: Sequence[str], items: Sequence[Item], progress: Progress) -> Path:
    """Replace what an earlier run wrote, in whichever format. Return the annotations' file or folder."""
    names = {item.key: f"images/{item.picture.split}/{image_name(item)}" for item in items}
    manifest = out / "manifest.json"
    if manifest.exists() and (last := json.loads(manifest.read_bytes())):
        for path in (out / name for name in FORMATS[last["annotations"]].outputs if last["annotations"] != kind):
            shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    for stale in set(out.glob("images/*/*")) - {out / name for name in names.values()}:
        stale.unlink()
    pictures = []
    for done, item in enumerate(items, 1):
        if not (out / names[item.key]).exists():
            write_atomically(out / names[item.key], image_bytes(item), durable=False)
        video = item.picture.video and f"{item.source}/{item.picture.video}"
        pictures.append(replace(item.picture, file_name=names[item.key], path=None, video=video))
        progress("Writing images", done, len(items))
    entries = [
        {"file": names[item.key], "split": item.picture.split, "set": item.source, "source": item.picture.file_name}
        for item in items
    ]
    write_atomically(manifest, json.dumps({"format": 1, "annotations": kind, "images": entries}, indent=1).encode())
    return FORMATS[kind].write_into(out, labels, pictures)
