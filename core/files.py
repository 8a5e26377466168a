"""Writing files so that a crash leaves either the old content or the new, and naming content."""

import hashlib
import os
import uuid
from pathlib import Path

# 80 bits: no collision is to be expected among billions of names.
_DIGEST_CHARACTERS = 20


def write_atomically(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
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
