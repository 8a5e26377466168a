"""A CVAT job's frames. Their numbers are the task's, as in annotations and issues."""

from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from salv.backend.cvat.rows import Places, groups
from salv.backend.remote import Json
from salv.core.files import digest
from salv.core.frames import Frame


class Layout(BaseModel, frozen=True):
    """`sizes` has an entry for each image from `first` on, or one for a whole video; so has `names`.

    A ground-truth job holds `only` some of the frames from `first` to `last`.
    """

    job: int
    task: int
    is_video: bool
    first: int
    last: int
    only: list[int] | None
    deleted: list[int]
    chunk_size: int
    names: list[str]
    sizes: list[tuple[int, int]]

    @classmethod
    def of(cls, job: Json, meta: Json) -> "Layout":
        """`meta` counts the source's frames: those of the task start later, and may skip some."""
        step = int(meta["frame_filter"].removeprefix("step=") or 1)
        only = [job["start_frame"] + (source - meta["start_frame"]) // step for source in meta["included_frames"] or ()]
        return cls(
            job=job["id"],
            task=job["task_id"],
            is_video=job["mode"] == "interpolation",
            first=job["start_frame"],
            last=job["stop_frame"],
            only=sorted(only) if job["type"] == "ground_truth" else None,
            deleted=sorted(meta["deleted_frames"]),
            chunk_size=meta["chunk_size"],
            names=[frame["name"] for frame in meta["frames"]],
            sizes=[(frame["width"], frame["height"]) for frame in meta["frames"]],
        )

    @property
    def is_truth(self) -> bool:
        return self.only is not None

    @property
    def clip(self) -> str:
        return f"task{self.task}"

    @cached_property
    def numbers(self) -> NDArray[np.int_]:
        """The frames that a person can see, in order."""
        held = np.arange(self.first, self.last + 1) if self.only is None else np.array(self.only, int)
        return np.setdiff1d(held, np.array(self.deleted, int))

    @cached_property
    def frames(self) -> dict[Frame, int]:
        return {self.frame(number): number for number in self.numbers.tolist()}

    def frame(self, number: int) -> Frame:
        """An image goes by its name, since CVAT repeats honeypots under several numbers, and swaps them."""
        return Frame(self.clip, number) if self.is_video else Frame(digest(self.task, self.names[number - self.first]))

    def scale(self, number: int) -> NDArray[np.int_]:
        """Return what turns shares of the frame into pixels."""
        return np.array(self.sizes[0 if self.is_video else number - self.first] * 2)

    def runs(self, frames: NDArray[np.int_]) -> list[Places]:
        """Split rising frames wherever one that people see lies between two. Return positions."""
        return groups(np.searchsorted(self.numbers, frames) - np.arange(len(frames)))

    def after(self, number: int) -> int | None:
        place = int(np.searchsorted(self.numbers, number, "right"))
        return int(self.numbers[place]) if place < len(self.numbers) else None

    def page(self, number: int) -> str:
        return f"tasks/{self.task}/jobs/{self.job}?frame={number}"
