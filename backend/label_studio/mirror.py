"""Copying a project's tasks and annotations into the store. Webhooks only say when to look."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from sqlalchemy import delete, func, select, update
from sqlalchemy.orm import Session

from salv.backend.label_studio.api import Api
from salv.backend.label_studio.config import Config, parse_config
from salv.backend.label_studio.results import read_result, region_prefix
from salv.backend.label_studio.video_mirror import read_video_annotation
from salv.backend.remote import Json, ProjectGoneError, seconds
from salv.backend.store.database import Store
from salv.backend.store.surveys import clip_lengths
from salv.backend.store.tables import CheckRow, LabelRow, Project, Proposal, Task, VideoTask
from salv.core.boxes import Boxes
from salv.core.files import digest
from salv.core.fixes import count_fixes
from salv.core.frames import Frame

CLIP_KEY, FRAME_KEY = "salv_clip", "frame"
# A change is stamped before it is committed, and Label Studio's database may wait this long for a lock.
_OVERLAP_S = 10
# A few bulk operations in Label Studio leave no stamp on a task.
_READ_WHOLE_EVERY_S = 3600


def frame_of(data: Json, config: Config, clips: Mapping[str, int]) -> Frame:
    """A task is a frame of an imported video if it says so, and otherwise a loose image."""
    clip, number = data.get(CLIP_KEY), data.get(FRAME_KEY)
    if isinstance(clip, str) and isinstance(number, int) and 0 <= number < clips.get(clip, 0):
        return Frame(clip, number)
    return Frame(digest(config.location(data)))


def deciding_annotation(annotations: Sequence[Json], left_out: Sequence[str] | None = None) -> Json | None:
    """Ground truth wins, then the latest. Skips are no one's word, nor are predictions accepted in bulk.

    One by an annotator who is `left_out` gives way to any other.
    """
    seen = [
        annotation
        for annotation in annotations
        if not annotation.get("was_cancelled")
        # "Create Annotations From Predictions" leaves these marks, until a person opens and updates the result.
        and not (
            annotation.get("parent_prediction") and not annotation.get("lead_time") and not annotation.get("updated_by")
        )
    ]
    seen = [annotation for annotation in seen if _author_of(annotation) not in (left_out or ())] or seen
    return max(seen, key=lambda a: (bool(a.get("ground_truth")), seconds(a["updated_at"]), a["id"]), default=None)


def _author_of(annotation: Json) -> str:
    author = annotation.get("completed_by")
    return str(author.get("id") if isinstance(author, dict) else author)


class Mirror:
    """The caller holds the project's lock."""

    def __init__(self, api: Api, store: Store, project_id: int) -> None:
        self._api = api
        self._store = store
        self._id = project_id

    def catch_up(self) -> None:
        project = self._store.project(self._id)
        remote, now = self._api.project(project.remote_id)
        created_at = int(seconds(remote["created_at"]))
        if project.remote_created_at not in (0, created_at):
            raise ProjectGoneError(f"Project {project.remote_id} at {self._api.url} is not the one that SALV knows.")
        config = parse_config(remote["label_config"])
        self._note_labels(config, now)
        whole = remote["label_config"] != project.config or time.time() - project.read_whole_at > _READ_WHOLE_EVERY_S
        if not whole:
            self._read(project, config, datetime.fromtimestamp(project.read_up_to - _OVERLAP_S, UTC))
            whole = self._has_lost_tasks(project)
        if whole:
            self._read(project, config, None)
        self._store.update(
            self._id,
            title=remote["title"] or "",
            config=remote["label_config"],
            remote_created_at=created_at,
            read_up_to=now,
        )
        self._note_people(project.people or {})

    def _note_people(self, known: Json) -> None:
        with self._store.begin() as session:
            authors = set(session.scalars(select(CheckRow.author).filter_by(project_id=self._id).distinct()))
        if authors - known.keys():
            names = {str(user["id"]): user["email"] for user in self._api.get("api/users/")}
            self._store.update(self._id, people={own: names.get(own) or f"user {own}" for own in authors})

    def _note_labels(self, config: Config, now: float) -> None:
        names = {label.name for label in config.labels}
        with self._store.begin() as session:
            rows = {row.name: row for row in session.scalars(select(LabelRow).filter_by(project_id=self._id))}
            for name in names - rows.keys():
                # `now` is rounded down, and a label must not seem older than it is.
                session.add(LabelRow(project_id=self._id, name=name, seen_at=now + bool(rows), original=not rows))
            for name in rows.keys() - names:
                session.delete(rows[name])

    def _has_lost_tasks(self, project: Project) -> bool:
        remote = self._api.get("api/tasks/", project=project.remote_id, page_size=1, include="id")["total"]
        with self._store.begin() as session:
            count = select(func.count()).where(Task.project_id == self._id, Task.state != "deleted")
            return bool(session.scalar(count) > remote)

    def _read(self, project: Project, config: Config, since: datetime | None) -> None:
        present: set[int] = set()
        for page in self._api.tasks(project.remote_id, since):
            present.update(task["id"] for task in page)
            # Before the transaction, since this may call Label Studio.
            videos = {
                task["id"]: read_video_annotation(self._api, self._store, self._id, task["id"], annotation, config)
                for task in page
                if config.is_video and (annotation := deciding_annotation(task["annotations"], project.left_out))
            }
            with self._store.begin() as session, session.no_autoflush:
                self._keep(session, page, config, videos)
        if since is None:
            with self._store.begin() as session:
                living = select(Task.remote_id).where(Task.project_id == self._id, Task.state != "deleted")
                lost = set(session.scalars(living)) - present
                own = session.get_one(Project, self._id)
                if lost:
                    gone = [{"project_id": self._id, "remote_id": task, "state": "deleted"} for task in lost]
                    session.execute(update(Task), gone)
                    for table in (CheckRow, Proposal):
                        deleted = select(Task.remote_id).filter_by(project_id=self._id, state="deleted")
                        session.execute(delete(table).where(table.project_id == self._id, table.task_id.in_(deleted)))
                    own.checks_changed_at = own.queue_requested_at = time.time()
                # Someone may have been left out, or let in, while this was read.
                own.read_whole_at = time.time() if own.left_out == project.left_out else 0

    def _keep(
        self, session: Session, page: list[Json], config: Config, videos: Mapping[int, tuple[Json, Json]]
    ) -> None:
        ids = [task["id"] for task in page]
        project, clips = session.get_one(Project, self._id), clip_lengths(session, self._id)
        tasks = session.scalars(select(Task).where(Task.project_id == self._id, Task.remote_id.in_(ids)))
        checks = session.scalars(select(CheckRow).where(CheckRow.project_id == self._id, CheckRow.task_id.in_(ids)))
        task_rows, check_rows = {row.remote_id: row for row in tasks}, {row.task_id: row for row in checks}
        for task in page:
            frame = frame_of(task["data"], config, clips)
            annotation = deciding_annotation(task["annotations"], project.left_out)
            state = "checked" if annotation else "skipped" if task["annotations"] else "open"
            row = task_rows.get(task["id"]) or Task(project_id=self._id, remote_id=task["id"])
            # SALV makes a clip's tasks itself, for the queue as it stands.
            if state == "open" and row.state != "open" and (row.state or frame.media not in clips):
                project.queue_requested_at = time.time()
            # PostgreSQL stores no NUL, and no address has one.
            row.media, row.number, row.location, row.state = (
                *frame,
                config.location(task["data"]).replace("\0", ""),
                state,
            )
            session.add(row)
            if config.is_video:
                VideoTask.of(session, self._id, task["id"], row.location, config.rate(task["data"]))

            check = check_rows.get(task["id"])
            before = check and check.content
            if annotation:
                check = check or self._first_check(session, task["id"], annotation)
                _fill(check, annotation)
                if config.is_video:
                    check.content, check.proposed = videos[task["id"]]
                else:
                    check.content = read_result(annotation["result"], config).as_document()
                    if check.fixes is None or check.content != before:
                        proposed = Boxes.of(*((check.proposed or {}).get(key, ()) for key in ("xyxyn", "labels")))
                        check.fixes = count_fixes(proposed, Boxes.of(**check.content["boxes"]))
                session.add(check)
            elif check:
                session.delete(check)
            if before != (check.content if check and annotation else None):
                project.checks_changed_at = time.time()

    def _first_check(self, session: Session, task_id: int, annotation: Json) -> CheckRow:
        """Move the proposals that the person saw into the check, and forget the task's other proposals."""
        check = CheckRow(project_id=self._id, task_id=task_id)
        query = select(Proposal).filter_by(project_id=self._id, task_id=task_id).order_by(Proposal.made_at)
        proposals = session.scalars(query).all()
        opened_at = seconds(annotation["created_at"]) - (annotation.get("lead_time") or 0)
        made = [proposal for proposal in proposals if proposal.boxes]
        shown = [p for p in made if region_prefix(p.revision) in str(annotation["result"])]
        if shown := shown or [p for p in made if p.made_at <= opened_at] or made[:1]:
            check.proposed, check.proposed_by = shown[-1].boxes, shown[-1].model
        for proposal in proposals:
            session.delete(proposal)
        return check


def _fill(check: CheckRow, annotation: Json) -> None:
    check.author = _author_of(annotation)
    check.seconds = annotation.get("lead_time")
    check.created_at, check.updated_at = seconds(annotation["created_at"]), seconds(annotation["updated_at"])
