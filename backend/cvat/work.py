"""The background work on a CVAT project: what is due, and when it is safe to write."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from salv.backend.cvat import issues, writing
from salv.backend.cvat.host import CvatHost, is_rewritten_with_queue
from salv.backend.cvat.job import Job
from salv.backend.cvat.ledger import Ask
from salv.backend.cvat.mirror import KnownJob
from salv.backend.project_host import Work, learning_is_due, train, training_is_due
from salv.core.survey import Survey
from salv.selectors.catalogue import DEFAULT_SELECTOR, selector_named
from salv.workflows.schedule import round_size

# One save is up to three requests, and a resolved issue often follows it.
QUIET_S = 3.0
# Long enough for a person who finished a job by mistake to say so.
CLOSING_S = 30.0
IDLE_S = 600.0
# People work on these while the model trains and the next ones are written.
RESERVE = 3
MOST_A_BATCH = 20
_MOST_SLIPS_A_JOB = 10


def _has_been_quiet(job: KnownJob, seconds: float) -> bool:
    return time.time() - job.reading.changed_at >= seconds


def _writable(host: CvatHost) -> list[KnownJob]:
    unfinished = (job for job in host.jobs.values() if not (job.layout.is_truth or job.reading.is_finished))
    return list(unfinished) if host.labels.names else []


def _short_of_frames(host: CvatHost) -> Iterator[KnownJob]:
    """Yield the jobs whose queue has run low. If nobody is working on any, the first unfinished one has the queue."""
    writable = _writable(host)
    taken = {frame for frame, place in host.check_places.items() if not place.layout.is_truth}
    taken |= {job.layout.frame(n) for job in host.jobs.values() for n in (*job.reading.asked, *job.reading.skipped)}
    left_out = (job for job in host.jobs.values() if job.reading.assignee in (host.project.left_out or ()))
    taken |= {job.layout.frame(n) for job in left_out for n in job.reading.checks}
    busy = [job for job in writable if job.reading.is_started or job.reading.is_assigned]
    for job in busy or writable[:1]:
        if len(job.reading.asked) <= RESERVE and any(frame not in taken for frame in job.layout.frames):
            yield job


def _to_queue(host: CvatHost, survey: Survey) -> Iterator[KnownJob]:
    """While a new model is on its way, only a job that has run out gets more frames from the old one.

    Its first ones wait for the first model, which a project's earlier annotations may be training.
    """
    learning, has_model = training_is_due(host, survey), host.loop.versions.current() is not None
    for job in sorted(_short_of_frames(host), key=lambda job: (not job.reading.follows_queue, len(job.reading.asked))):
        has_run_out = not job.reading.asked and (job.reading.follows_queue or has_model)
        if _has_been_quiet(job, QUIET_S) and (has_run_out or not learning):
            yield job


def _queue(host: CvatHost, job: KnownJob) -> None:
    version = host.loop.versions.newest()
    count = min(round_size(version.training if version else None), MOST_A_BATCH) + RESERVE - len(job.reading.asked)
    host.model  # noqa: B018 - taken before the proposals are
    host.loop.publish(selector_named(host.project.selector or DEFAULT_SELECTOR), count, job.layout.frames.keys())
    host.note_known_labels()


def _to_refresh(host: CvatHost, survey: Survey) -> Iterator[KnownJob]:
    """Yield the jobs that have no proposals, or an earlier model's and a safe moment for new ones."""
    learning = training_is_due(host, survey)
    if learning and host.loop.versions.current() is None:
        return
    queueing = {job.layout.job for job in _short_of_frames(host)}
    standing = host.loop.versions.standing()
    is_idle = all(_has_been_quiet(job, IDLE_S) for job in host.jobs.values())
    for job in sorted(_writable(host), key=lambda job: not job.reading.is_started):
        reading, written = job.reading, job.reading.written
        if job.layout.job in queueing or not _has_been_quiet(job, QUIET_S):
            continue
        if written is None:
            yield job
        elif written.model != host.model.model and not learning:
            went_back = standing.went_back_at > written.at
            has_grown = went_back or host.model.trained_on >= 2 * written.trained_on
            # Someone who follows the queue looks only at frames whose boxes stay, and reloads often.
            is_harmless = not reading.is_started or (reading.follows_queue and not is_rewritten_with_queue(job))
            # What they have gone through and accepted may be about to count as checked.
            is_reviewed = reading.is_started and (host.project.connection or {}).get("completion_checks")
            was_ordered = host.project.train_requested_at > written.at or (went_back and standing.held)
            if was_ordered or (has_grown and is_harmless) or (is_idle and not is_reviewed):
                yield job


def _refresh(host: CvatHost, job: KnownJob) -> None:
    host.model  # noqa: B018 - taken before the proposals are
    host.show({}, host.loop.proposer(host.survey()).propose)


def _to_tend(host: CvatHost, survey: Survey) -> Iterator[KnownJob]:
    return (job for job in host.jobs.values() if job.reading.needs_tending and _has_been_quiet(job, QUIET_S))


def _tend(host: CvatHost, job: KnownJob) -> None:
    with Job.open(host.link, job.layout.job) as opened:
        writing.tend(opened)


def _to_close(host: CvatHost, survey: Survey) -> Iterator[KnownJob]:
    return (job for job in host.jobs.values() if job.reading.needs_closing and _has_been_quiet(job, CLOSING_S))


def _close(host: CvatHost, job: KnownJob) -> None:
    frames = list(job.layout.frames) if job.layout.is_video else []
    found = host.loop.proposer(host.survey()).propose(frames) if frames else {}
    with Job.open(host.link, job.layout.job) as opened:
        writing.close(opened, {frame.number: seen.boxes for frame, seen in found.items()})


def _slip_notes(host: CvatHost) -> dict[int, list[Ask]]:
    """Return the issues that the standing slips call for, by job."""
    notes: dict[int, list[Ask]] = {number: [] for number in host.jobs}
    for slip in (slip for slip in host.loop.slips.listed() if slip.frame in host.check_places):
        layout, number = host.check_places[slip.frame]
        if len(notes[layout.job]) < _MOST_SLIPS_A_JOB and not layout.is_truth:
            place = (layout.scale(number) * slip.xyxyn).tolist()
            notes[layout.job].append(
                issues.new_ask(number, issues.slip_message(slip), place, kind="slip", about=slip.id)
            )
    return notes


def _notes_are_behind(job: KnownJob, notes: list[Ask]) -> bool:
    """A slip whose issue a person has resolved, and that still stands, is to be dismissed."""
    wanted, known = {ask.about for ask in notes}, job.reading.slips
    unsettled = any(known.get(about, "resolved") == "resolved" for about in wanted)
    outdated = any(state == "open" and about not in wanted for about, state in known.items())
    return (unsettled or outdated) and _has_been_quiet(job, QUIET_S)


def _notes_are_due(host: CvatHost, survey: Survey) -> bool:
    behind = (_notes_are_behind(host.jobs[number], notes) for number, notes in _slip_notes(host).items())
    return bool(host.loop.unquestioned(survey)) or any(behind)


def _notes(host: CvatHost) -> None:
    survey = host.survey()
    host.loop.question_labels(survey)
    host.loop.slips.follow(survey.checks)
    for number, notes in _slip_notes(host).items():
        if _notes_are_behind(host.jobs[number], notes):
            with Job.open(host.link, number) as job:
                earlier = [ask for ask in job.ledger.asks if ask.kind == "slip"]
                answered = {ask.about for ask in earlier if ask.state == "resolved"}
                host.loop.slips.dismiss([ask.about for ask in notes if ask.about in answered])
                writing.keep_notes(job, notes, earlier)


def _job_by_job(
    find: Callable[[CvatHost, Survey], Iterator[KnownJob]], do: Callable[[CvatHost, KnownJob], None]
) -> Work[CvatHost]:
    def do_all(first: CvatHost) -> None:
        """After each job, look again at what is most pressing, and at which model serves."""
        host = first
        tried: set[tuple[int, str]] = set()
        renewed = partial(CvatHost, host.context, progress=host.progress)
        while host.project.active and not (tried and first.turn_is_over):
            due = find(host, host.survey())
            job = next((job for job in due if (job.layout.job, job.reading.peoples_work) not in tried), None)
            if job is None:
                return
            tried.add((job.layout.job, job.reading.peoples_work))
            with suppress(writing.BusyError):
                do(renewed(host.project, job=job.layout.job), job)
            host = renewed(host.context.store.project(host.project.id))

    return Work(lambda host, survey: any(find(host, survey)), do_all)


WORK: dict[str, Work[CvatHost]] = {
    "train": Work(learning_is_due, train),
    "tend": _job_by_job(_to_tend, _tend),
    "queue": _job_by_job(_to_queue, _queue),
    "refresh": _job_by_job(_to_refresh, _refresh),
    "close": _job_by_job(_to_close, _close),
    "notes": Work(_notes_are_due, _notes),
}
