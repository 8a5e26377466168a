"""Descriptors from earlier rounds, so that a round looks only at new boxes. The file may be deleted at any time."""

import sqlite3
from collections.abc import Mapping, Set
from contextlib import closing
from pathlib import Path

import numpy as np

from salv.core.boxes import Floats

_TABLE = "CREATE TABLE IF NOT EXISTS descriptors (key TEXT PRIMARY KEY, halves BLOB)"


def read_descriptors(path: Path, keys: Set[str]) -> dict[str, Floats]:
    with closing(sqlite3.connect(path)) as database:
        database.execute(_TABLE)
        rows = database.execute("SELECT * FROM descriptors")
        return {key: np.frombuffer(halves, np.float16) for key, halves in rows if key in keys}


def write_descriptors(path: Path, descriptors: Mapping[str, Floats]) -> None:
    """Keep these, and no others."""
    with closing(sqlite3.connect(path)) as database, database:
        stored = {key for (key,) in database.execute("SELECT key FROM descriptors")}
        database.executemany("DELETE FROM descriptors WHERE key = ?", [(key,) for key in stored - descriptors.keys()])
        new = ((key, descriptors[key].astype(np.float16).tobytes()) for key in descriptors.keys() - stored)
        database.executemany("INSERT INTO descriptors VALUES (?, ?)", new)
