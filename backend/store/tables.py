"""The store's tables. Times are seconds since 1970; `remote_id` is the host's id for the same thing."""

from typing import Any, ClassVar

from sqlalchemy import JSON, BigInteger, Double, ForeignKey, Index, UniqueConstraint
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

Document = dict[str, Any]


class Table(DeclarativeBase):
    type_annotation_map: ClassVar = {Document: JSON(none_as_null=True), list[str]: JSON, float: Double}


class Project(Table):
    __tablename__ = "projects"
    __table_args__ = (UniqueConstraint("host", "remote_id", "remote_created_at"),)

    id: Mapped[int] = mapped_column(primary_key=True)
    host: Mapped[str]
    remote_id: Mapped[int] = mapped_column(BigInteger)
    # Tells this project from one with the same id on another installation. 0 until the host has said.
    remote_created_at: Mapped[int] = mapped_column(BigInteger)
    title: Mapped[str] = mapped_column(default="")
    active: Mapped[bool] = mapped_column(default=True)
    config: Mapped[str] = mapped_column(default="")
    selector: Mapped[str | None]
    # What `connect` set up and what it replaced; None if SALV does not order the queue.
    connection: Mapped[Document | None]

    # The revision rises whenever the signature, which covers all that proposals depend on, changes.
    revision: Mapped[int] = mapped_column(BigInteger, default=0)
    signature: Mapped[str] = mapped_column(default="")
    known_labels: Mapped[list[str] | None]

    # `read_up_to` is by the host's clock.
    read_up_to: Mapped[float] = mapped_column(default=0)
    read_whole_at: Mapped[float] = mapped_column(default=0)
    read_requested_at: Mapped[float] = mapped_column(default=0)
    heard_at: Mapped[float] = mapped_column(default=0)
    checks_changed_at: Mapped[float] = mapped_column(default=0)
    train_requested_at: Mapped[float] = mapped_column(default=0)

    queue_requested_at: Mapped[float] = mapped_column(default=0)
    queue_started_at: Mapped[float] = mapped_column(default=0)
    queue_revision: Mapped[int] = mapped_column(BigInteger, default=0)
    queue_round: Mapped[int] = mapped_column(default=0)
    queue_reserve: Mapped[int] = mapped_column(default=0)

    # Annotators' names by their ids, and the ids of those whose work is not learnt from.
    people: Mapped[Document | None]
    left_out: Mapped[list[str] | None]
    mining: Mapped[Document | None]


class Worker(Table):
    """A process that takes jobs, the service included. `rules` holds the settings that all must share."""

    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    is_trainer: Mapped[bool]
    rules: Mapped[Document | None]
    seen_at: Mapped[float]


class _InProject(Table):
    __abstract__ = True

    project_id: Mapped[int] = mapped_column(ForeignKey("projects.id"), primary_key=True, sort_order=-1)


class LabelRow(_InProject):
    """`seen_at` is by the host's clock. An `original` label was there when SALV first read the project."""

    __tablename__ = "labels"

    name: Mapped[str] = mapped_column(primary_key=True)
    seen_at: Mapped[float]
    original: Mapped[bool]


class Clip(_InProject):
    """An imported video. `media` is the digest of its file, and that file's name in the videos folder."""

    __tablename__ = "clips"

    media: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    length: Mapped[int]
    all_frames: Mapped[bool]
    imported_at: Mapped[float]


class DamagedFrame(_InProject):
    """A frame of a clip that can't be decoded, and is not asked for again."""

    __tablename__ = "damaged_frames"

    media: Mapped[str] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(primary_key=True)


class Task(_InProject):
    """The host's unit of work on a frame. A deleted one is remembered, so that it is not made again."""

    __tablename__ = "tasks"
    __table_args__ = (Index("tasks_by_frame", "project_id", "media", "number"),)

    remote_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    media: Mapped[str]
    number: Mapped[int]
    location: Mapped[str]
    # One of "open", "checked", "skipped" and "deleted".
    state: Mapped[str]
    # Lowest first; None for a task that was never queued.
    rank: Mapped[float | None]
    reason: Mapped[str | None]


class CheckRow(_InProject):
    """The annotation that counts for a task. Its times are by the host's clock."""

    __tablename__ = "checks"

    task_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    # `boxes`, `unknown` regions, and the labels that are `unsure` anywhere in the frame.
    content: Mapped[Document]
    author: Mapped[str]
    seconds: Mapped[float | None]
    created_at: Mapped[float]
    updated_at: Mapped[float]
    proposed: Mapped[Document | None]
    # 0 stands for the base weights.
    proposed_by: Mapped[int | None]
    # `Fixes`, kept so that the status page need not compare every frame again.
    fixes: Mapped[Document | None]


class Proposal(_InProject):
    """Boxes that went to the host for a task that nobody has checked yet. Without boxes: asked for, and owed."""

    __tablename__ = "proposals"

    task_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    ranking: Mapped[bool] = mapped_column(primary_key=True)
    revision: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    model: Mapped[int | None]
    boxes: Mapped[Document | None]
    made_at: Mapped[float]


class VideoTask(_InProject):
    """A task that is a whole video. `rate` is the editor's, and `own_rate` the file's, in frames a second."""

    __tablename__ = "video_tasks"

    task_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    location: Mapped[str]
    rate: Mapped[float]
    # The clip, once the video has been fetched.
    media: Mapped[str | None]
    own_rate: Mapped[float | None]
    failed_at: Mapped[float]
    # Someone has opened the task, and is owed the current tracks.
    asked: Mapped[bool]
    # The revision of the `prepared` tracks, and of the latest that the host has; 0 for none.
    revision: Mapped[int] = mapped_column(BigInteger)
    prepared: Mapped[Document | None] = mapped_column(deferred=True)
    delivered: Mapped[int] = mapped_column(BigInteger)

    @classmethod
    def of(cls, session: Session, project_id: int, task_id: int, location: str, rate: float) -> "VideoTask":
        """Find or add the row. One whose video or rate has changed starts afresh."""
        row = session.get(cls, (project_id, task_id)) or cls(project_id=project_id, task_id=task_id, asked=False)
        if (row.location, row.rate) != (location, rate):
            row.media = row.media if row.location == location else None
            row.location, row.rate, row.prepared = location, rate, None
            row.failed_at = row.revision = row.delivered = 0
        session.add(row)
        return row


class CvatJob(_InProject):
    """A CVAT job: its `layout`, the `ledger` of what SALV wrote to it, and SALV's last `reading` of it."""

    __tablename__ = "cvat_jobs"

    job_id: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    layout: Mapped[Document]
    ledger: Mapped[Document] = mapped_column(deferred=True)
    reading: Mapped[Document]


class Activity(_InProject):
    """How each kind of work last went, for `salv status` and for commands that wait."""

    __tablename__ = "activities"

    kind: Mapped[str] = mapped_column(primary_key=True)
    started_at: Mapped[float]
    finished_at: Mapped[float | None]
    # The arguments of the latest `Progress` report.
    stage: Mapped[str] = mapped_column(default="")
    done: Mapped[int] = mapped_column(default=0)
    total: Mapped[int] = mapped_column(default=0)
    problem: Mapped[str | None]
    worker: Mapped[str | None]
    # In a row, up to now.
    failures: Mapped[int] = mapped_column(default=0, server_default="0")
