"""Saving a long training now and then, so that an interrupted one goes on where it was."""

import io
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from salv.core.files import write_atomically

SAVE_EVERY_S = 30


class Resuming:
    """`parts` have torch's `state_dict` methods. With no `path`, nothing is saved."""

    def __init__(self, path: Path | None, parts: Sequence[Any]) -> None:
        self._path = path
        self._parts = parts
        self._saved_at = time.monotonic()

    def restore(self) -> int:
        """Return the number of steps that are done."""
        if not (self._path and self._path.exists()):
            return 0
        done, states = torch.load(self._path, map_location="cpu", weights_only=True)
        for part, state in zip(self._parts, states, strict=True):
            part.load_state_dict(state)
        return int(done)

    def note(self, done: int) -> None:
        if self._path and time.monotonic() - self._saved_at >= SAVE_EVERY_S:
            torch.save((done, [part.state_dict() for part in self._parts]), content := io.BytesIO())
            write_atomically(self._path, content.getvalue())
            self._saved_at = time.monotonic()
