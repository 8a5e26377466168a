"""Writing files so that a crash leaves either the old content or the new, and naming content."""

import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from salv.core.errors import SalvError

# What a command keeps for itself inside its output folder.
WORKSPACE = ".salv"
# 80 bits: no collision is to be expected among billions of names.
_DIGEST_CHARACTERS = 20


def write_atomically(path: Path, content: bytes, durable: bool = True) -> None:
    """What is not `durable` may be lost with the machine's power, and is many times quicker."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:_DIGEST_CHARACTERS]


def digest(*values: object) -> str:
    """Name plain values (numbers, text, and lists or tuples of them) the same way in every process."""
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:_DIGEST_CHARACTERS]


@contextmanager
def working_in(out: Path) -> Iterator[Path]:
    """Yield an output folder's workspace, unless another command has it."""
    lock = FileLock(out / WORKSPACE / ".lock", blocking=False)
    try:
        held = lock.acquire()
    except Timeout as error:
        raise SalvError(f"Another salv command is working in {out}.") from error
    with held:
        yield out / WORKSPACE


@contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yield a draft that becomes `folder` in one step if all goes well. One that a crash left behind is removed."""
    draft = folder.with_name(f".draft-{folder.name}")
    with FileLock(folder.with_name(f".{folder.name}.lock")) as lock:
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        try:
            yield draft
            draft.replace(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
            Path(lock.lock_file).unlink(missing_ok=True)
