"""The background work on a Label Studio project: what is due, and how it is done."""

import time
from collections.abc import Container
from dataclasses import replace
from itertools import chain

from sqlalchemy import false, func, select

from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.ordering import MOST_RANKED_A_ROUND, STOPGAP_RANK
from salv.backend.label_studio.video_work import VideoWork
from salv.backend.label_studio.writes import FRAMES_AN_UPLOAD
from salv.backend.project_host import Work, learning_is_due, train
from salv.backend.store.tables import CheckRow, Clip, Proposal, Task
from salv.core.frames import Frame
from salv.core.streams import chunks
from salv.core.survey import Survey
from salv.selectors.audits import random_frames
from salv.selectors.catalogue import DEFAULT_SELECTOR, selector_named
from salv.workflows.proposer import NOTHING

# Each person holds one task, and would be told "no tasks" if the others held all that are ranked.
# Those who are at work also need enough to last through a top-up, which with tracking can take a minute.
RESERVE, RESERVE_AN_ACCOUNT, RESERVE_AN_ANNOTATOR, TOP_UP = 20, 2, 8, 20
_PREDICTIONS_A_REQUEST = 200
_MOST_REFRESHED_A_TURN = 5000
_SLOW_ROUND_S, _PACE_WINDOW_S, _LASTING_S = 3, 20, 60


def _train(host: LabelStudioHost) -> None:
    train(host)
    # Elsewhere this comes with each round of the queue, whose detections it shares.
    if host.config.is_video:
        survey = host.survey()
        host.loop.look_for_misses(survey, host.loop.proposer(survey))


def _queue_is_due(host: LabelStudioHost, survey: Survey) -> bool:
    project = host.project
    if host.config.is_video or not (project.connection or survey.clips):
        return False
    if project.queue_requested_at >= project.queue_started_at or project.queue_revision != host.stamp().revision:
        return True
    waiting = {frame for frame, rank in _ranked(host).items() if rank < STOPGAP_RANK}
    return len(waiting) < project.queue_reserve and _has_more(survey, waiting)


def _ranked(host: LabelStudioHost) -> dict[Frame, float]:
    query = select(Task.media, Task.number, Task.rank).filter_by(project_id=host.project.id, state="open")
    with host.context.store.begin() as session:
        return {Frame(media, number): rank or 0 for media, number, rank in session.execute(query.where(Task.rank > 0))}


def _has_more(survey: Survey, waiting: Container[Frame]) -> bool:
    frames = (Frame(clip, number) for clip, length in survey.clips.items() for number in range(length))
    return any(survey.is_open(frame) and frame not in waiting for frame in chain(survey.images, frames))


def _shortfall(host: LabelStudioHost) -> int:
    """Count the tasks that the queue lacks to last, at the present pace, beyond the one that each person holds."""
    recent = CheckRow.created_at > host.project.read_up_to - _PACE_WINDOW_S
    query = select(func.count(), func.count(CheckRow.author.distinct())).filter_by(project_id=host.project.id)
    with host.context.store.begin() as session:
        checks, people = session.execute(query.where(recent)).one()
    return min(people + checks * _LASTING_S // _PACE_WINDOW_S, MOST_RANKED_A_ROUND) - len(_ranked(host))


def _stopgap_is_due(host: LabelStudioHost, survey: Survey) -> bool:
    """With a new model, a round can take longer than a quick team needs for the whole reserve."""
    queueing = host.context.store.activities(host.project.id).get("queue")
    if not queueing or (queueing.finished_at and not queueing.problem) or (host.project.connection or {}).get("view"):
        return False
    is_slow = time.time() - queueing.started_at > _SLOW_ROUND_S
    return is_slow and _shortfall(host) > 0 and _has_more(survey, _ranked(host))


def _stopgap(host: LabelStudioHost) -> None:
    """Take tasks that are there, such as those that the round has uploaded so far. Making more is slow."""
    unranked = select(Task.media, Task.number).filter_by(project_id=host.project.id, state="open", rank=None)
    with host.context.store.begin() as session:
        rows = session.execute(unranked.order_by(func.random()).limit(max(0, _shortfall(host)) + TOP_UP))
        frames = [Frame(*row) for row in rows]
    if not frames:
        survey = host.survey()
        frames = random_frames(replace(survey, passed={*survey.passed, *_ranked(host)}), FRAMES_AN_UPLOAD)
    host.append(frames)


def _queue(host: LabelStudioHost) -> None:
    started_at = time.time()
    host.stamp()
    accounts = len(host.context.api.get("api/users/"))
    with host.context.store.begin() as session:
        annotators = len(
            session.scalars(select(CheckRow.author).filter_by(project_id=host.project.id).distinct()).all()
        )
    reserve = RESERVE + RESERVE_AN_ACCOUNT * accounts + RESERVE_AN_ANNOTATOR * annotators
    reserve = min(reserve, MOST_RANKED_A_ROUND - TOP_UP)
    host.loop.publish(selector_named(host.project.selector or DEFAULT_SELECTOR), reserve + TOP_UP)
    host.note_known_labels()
    host.context.store.update(
        host.project.id,
        queue_started_at=started_at,
        queue_revision=host.stamp().revision,
        queue_reserve=reserve,
    )


def _frames_without_tasks(host: LabelStudioHost) -> list[Frame]:
    with host.context.store.begin() as session:
        frames = []
        for clip in session.scalars(select(Clip).filter_by(project_id=host.project.id, all_frames=True)):
            made = set(session.scalars(select(Task.number).filter_by(project_id=clip.project_id, media=clip.media)))
            frames += [Frame(clip.media, number) for number in range(clip.length) if number not in made]
        return frames


def _import_is_due(host: LabelStudioHost, survey: Survey) -> bool:
    return not host.config.is_video and any(map(survey.is_open, _frames_without_tasks(host)))


def _import(host: LabelStudioHost) -> None:
    host.create_tasks(list(filter(host.survey().is_open, _frames_without_tasks(host))), may_stop=True)


def _stale_tasks(host: LabelStudioHost, most: int) -> list[tuple[Task, bool]]:
    """Return open tasks that would show old boxes from the table, or are owed some; and which prediction.

    The queue's come first. From the table, Label Studio shows a task's newest ranking prediction, or else its newest
    of any kind.
    """
    newest, is_ranked = func.max(Proposal.revision), Task.rank.is_not(None) if host.project.connection else false()
    query = (
        select(Task, Proposal.ranking)
        .join(Proposal, (Proposal.project_id == Task.project_id) & (Proposal.task_id == Task.remote_id))
        .where(Task.project_id == host.project.id, Task.state == "open")
        .group_by(Task.project_id, Task.remote_id, Proposal.ranking)
        .having(newest < host.stamp().revision, (Proposal.ranking == is_ranked) | (newest == 0))
        .order_by(Task.rank.is_(None), Task.rank, Task.remote_id)
    )
    with host.context.store.begin() as session:
        return [(task, ranking) for task, ranking in session.execute(query.limit(most))]


def _refresh_is_due(host: LabelStudioHost, survey: Survey) -> bool:
    return not (host.config.is_video or _queue_is_due(host, survey)) and bool(_stale_tasks(host, 1))


def _refresh(host: LabelStudioHost) -> None:
    stale, proposer = _stale_tasks(host, _MOST_REFRESHED_A_TURN), host.loop.proposer(host.survey())
    for done, some in enumerate(chunks(stale, _PREDICTIONS_A_REQUEST)):
        if done and host.turn_is_over:
            return
        host.progress("Writing predictions", done * _PREDICTIONS_A_REQUEST, len(stale))
        proposals = proposer.propose([Frame(task.media, task.number) for task, _ in some])
        if host.context.store.project(host.project.id).revision != host.stamp().revision:
            return
        seen = [(task, ranking, proposals.get(Frame(task.media, task.number))) for task, ranking in some]
        for kind in (True, False):
            host.send([(task, sighting) for task, ranking, sighting in seen if sighting and ranking == kind], kind)
            # An empty prediction would be taken for "no objects", so an unreadable image gets none.
            host.remember(
                {t.remote_id: NOTHING for t, ranking, sighting in seen if not sighting and ranking == kind}, kind
            )
    host.progress("Writing predictions", len(stale), len(stale))


def _videos_are_due(host: LabelStudioHost, survey: Survey) -> bool:
    return host.config.is_video and any(VideoWork(host).due())


def _videos(first: LabelStudioHost) -> None:
    """After each video, look again at what is most pressing, and at which model serves."""
    host = first
    while host.project.active and host.config.is_video and (due := next(VideoWork(host).due(), None)):
        VideoWork(host).do(*due)
        if first.turn_is_over:
            return
        host = LabelStudioHost(host.context, host.context.store.project(host.project.id), host.progress)


WORK: dict[str, Work[LabelStudioHost]] = {
    "train": Work(learning_is_due, _train),
    "queue": Work(_queue_is_due, _queue),
    "stopgap": Work(_stopgap_is_due, _stopgap),
    "import": Work(_import_is_due, _import),
    "refresh": Work(_refresh_is_due, _refresh),
    "videos": Work(_videos_are_due, _videos),
}
