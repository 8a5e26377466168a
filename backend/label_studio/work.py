"""The background work on a Label Studio project: what is due, and how it is done."""

import time

from sqlalchemy import func, select

from salv.backend.label_studio.host import LabelStudioHost
from salv.backend.label_studio.ordering import MOST_RANKED_A_ROUND
from salv.backend.label_studio.video_work import VideoWork
from salv.backend.project_host import Work, learning_is_due, train
from salv.backend.store.tables import CheckRow, Clip, Proposal, Task
from salv.core.frames import Frame
from salv.core.streams import chunks
from salv.core.survey import Survey
from salv.selectors.catalogue import DEFAULT_SELECTOR, selector_named
from salv.workflows.proposer import NOTHING

# Each person holds one task, and would be told "no tasks" if the others held all that are ranked.
# Those who are at work also need enough to last through a top-up, which with tracking can take a minute.
RESERVE, RESERVE_AN_ACCOUNT, RESERVE_AN_ANNOTATOR, TOP_UP = 20, 2, 8, 20
_PREDICTIONS_A_REQUEST = 200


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
    with host.context.store.begin() as session:
        ranked = select(Task.media, Task.number).filter_by(project_id=project.id, state="open").where(Task.rank > 0)
        waiting = {Frame(*row) for row in session.execute(ranked)}
    frames = (Frame(clip, number) for clip, length in survey.clips.items() for number in range(length))
    unranked = (f for group in (survey.images, frames) for f in group if survey.is_open(f) and f not in waiting)
    return len(waiting) < project.queue_reserve and next(unranked, None) is not None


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


def _stale_tasks(host: LabelStudioHost) -> list[tuple[Task, bool]]:
    """Return the open tasks that would show old boxes from the table, or are owed some; and which prediction.

    From the table, Label Studio shows a task's newest ranking prediction, or else its newest of any kind.
    """
    query = (
        select(Task, Proposal.ranking, func.max(Proposal.revision))
        .join(Proposal, (Proposal.project_id == Task.project_id) & (Proposal.task_id == Task.remote_id))
        .where(Task.project_id == host.project.id, Task.state == "open")
        .group_by(Task.project_id, Task.remote_id, Proposal.ranking)
        .order_by(Task.rank.is_(None), Task.rank, Task.remote_id)
    )
    with host.context.store.begin() as session:
        rows = session.execute(query).all()
    stale = []
    for task, ranking, newest in rows:
        ranked = bool(task.rank and host.project.connection)
        if newest < host.stamp().revision and (ranking == ranked or not newest):
            stale.append((task, ranking))
    return stale


def _refresh_is_due(host: LabelStudioHost, survey: Survey) -> bool:
    return not (host.config.is_video or _queue_is_due(host, survey)) and bool(_stale_tasks(host))


def _refresh(host: LabelStudioHost) -> None:
    stale, proposer = _stale_tasks(host), host.loop.proposer(host.survey())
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
    "import": Work(_import_is_due, _import),
    "refresh": Work(_refresh_is_due, _refresh),
    "videos": Work(_videos_are_due, _videos),
}
