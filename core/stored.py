"""JSON files that one release of SALV writes and a later one must read."""

from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ValidationError

from salv.core.errors import SalvError
from salv.core.files import write_atomically


class Stored(BaseModel):
    """A file that changes in a way that older releases would misread takes the next `format`."""

    format: Literal[1] = 1

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            return cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            if any(problem["loc"] == ("format",) for problem in error.errors()):
                raise SalvError(f"{path} was written by a later SALV. Upgrade this one.") from error
            raise SalvError(f"{path} is damaged. Put it back from a backup.") from error

    @classmethod
    def find(cls, path: Path) -> Self | None:
        return cls.load(path) if path.exists() else None

    def save(self, path: Path, indent: int | None = None) -> None:
        write_atomically(path, self.model_dump_json(indent=indent).encode())
