"""Reading one job, and recording what it holds."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from filelock import BaseFileLock, FileLock

from salv.backend.cvat import issues
from salv.backend.cvat.checks import Contents
from salv.backend.cvat.joining import follow_joins, segments_of, settle_joins
from salv.backend.cvat.layout import Layout
from salv.backend.cvat.ledger import Ask, Ledger
from salv.backend.cvat.link import Link
from salv.backend.cvat.objects import read_objects
from salv.backend.cvat.observing import forget_outdated, observe, settle
from salv.backend.cvat.planning import Wish, plan_writes
from salv.backend.cvat.reading import Reading, assignee_of, is_finished, signature
from salv.backend.store.tables import CvatJob
from salv.core.files import digest


class Job:
    """One process at a time has a job open. Its ledger is stored before each request that it accounts for."""

    def __init__(self, link: Link, number: int, disown: bool) -> None:
        self.link = link
        self.number = number
        self.path = f"jobs/{number}"
        with link.store.begin() as session:
            row = session.get(CvatJob, (link.project.id, number))
            self.ledger = Ledger.model_validate(row.ledger if row else {})
            self._last = Reading.model_validate(row.reading if row else {})
        self.read(disown)

    @staticmethod
    def lock(link: Link, number: int) -> BaseFileLock:
        return FileLock(link.folder / "jobs" / f".{number}")

    @classmethod
    @contextmanager
    def open(cls, link: Link, number: int, disown: bool = False, task_updated: str | None = None) -> Iterator["Job"]:
        with cls.lock(link, number):
            job = cls(link, number, disown)
            try:
                yield job
            finally:
                job.record(task_updated)

    def read(self, disown: bool = False) -> None:
        """People save and then resolve, so issues are read before boxes. Labels explain the boxes, and come last."""
        api, ledger = self.link.api, self.ledger
        document = api.get(self.path)
        layout = Layout.of(document, api.get(f"{self.path}/data/meta"))
        listed = list(api.pages("issues", job_id=self.number))
        annotations = api.get(f"{self.path}/annotations")
        labels = self.link.remote.labels()
        issues.follow(ledger, listed, api, self.number, disown or ledger.is_restored)
        objects = read_objects(annotations, labels)
        if ledger.is_restored:
            forget_outdated(ledger, objects)
        settle(ledger, objects)
        settle_joins(ledger, objects, labels)
        self.repairs = follow_joins(ledger, objects, labels)
        observe(ledger, objects, layout)
        if not self.is_in_flight:
            ledger.gaps = [(before, after or document["updated_date"]) for before, after in ledger.gaps]
        self.document, self.layout, self.contents = document, layout, Contents(objects, layout, ledger, labels)
        self.is_finished = is_finished(document)
        ledger.joined &= self.is_finished
        unresolved = (issue["id"] for issue in listed if not issue["resolved"])
        self._signature = signature(document, len(listed), unresolved, layout.deleted, self.link.rules(labels))

    @property
    def is_in_flight(self) -> bool:
        return self.ledger.sending is not None or not all(join.name for join in self.ledger.joins)

    @property
    def is_started(self) -> bool:
        return self.document["state"] != "new" or any(ask.kind == "check" for ask in self.ledger.asks)

    @property
    def peoples_work(self) -> str:
        own = self.ledger.own()
        theirs = [(name, held.fingerprint) for name, held in self.contents.objects.items() if name not in own]
        return digest(theirs, sorted(self.ledger.gone), self.layout.deleted, self.is_finished)

    def needless_asks(self, closing: bool) -> list[Ask]:
        """Return the requests for frames that nobody will open: deleted ones, and if `closing` all the rest."""
        unanswered = (ask for ask in self.ledger.checks("open").values() if not ask.was_resolved)
        return [ask for ask in unanswered if closing or ask.frame in self.layout.deleted]

    def store_ledger(self) -> None:
        self._store(self._last.model_copy(update={"signature": "", "needs_tending": True}))

    def record(self, task_updated: str | None = None) -> None:
        ledger, contents, now = self.ledger, self.contents, time.time()
        completion_checks = self.layout.is_truth or self.link.connection.completion_checks
        checks = contents.checks(self.is_finished, completion_checks)
        work = digest(self.peoples_work, sorted(ledger.checks("resolved")))
        unchanged = self._last.peoples_work in ("", work)
        joinable = self.layout.is_video and not ledger.joined and len(segments_of(contents)) > 1
        if checks != self._last.checks:
            self.link.store.update(self.link.project.id, checks_changed_at=now)
        reading = Reading(
            signature="" if self.is_in_flight else self._signature,
            read_at=now,
            task_updated=task_updated or self._last.task_updated,
            peoples_work=work,
            changed_at=self._last.changed_at if unchanged else now,
            is_finished=self.is_finished,
            is_started=self.is_started,
            is_assigned=bool(self.document["assignee"]),
            assignee=assignee_of(self.document),
            checks=checks,
            asked=sorted(ledger.checks("open")),
            skipped=sorted(ledger.checks("skipped")),
            follows_queue=bool(ledger.checks("resolved")),
            written=ledger.written,
            needs_tending=self._needs_tending(),
            needs_closing=self.is_finished and bool(joinable or self.needless_asks(closing=True)),
            has_gaps=bool(ledger.gaps),
            slips={ask.about: ask.state for ask in ledger.asks if ask.kind == "slip"},
        )
        self._store(reading)

    def _needs_tending(self) -> bool:
        ledger = self.ledger
        if self.is_in_flight or self.repairs.delete or self.repairs.update or self.needless_asks(closing=False):
            return True
        if any(ask.issue is None and ask.state == "open" for ask in ledger.asks):
            return True
        if not ledger.history:
            return False
        faults = {ask.about for ask in issues.faults(self.contents)}
        noted = {ask.about: ask.state for ask in ledger.asks if ask.kind == "fault"}
        if faults - noted.keys() or any(state == "open" and about not in faults for about, state in noted.items()):
            return True
        return bool(plan_writes(self.contents, Wish(), started=True))

    def _store(self, reading: Reading) -> None:
        reading = reading.model_copy(update={"layout_name": digest(self.layout.model_dump_json())})
        row = CvatJob(
            project_id=self.link.project.id,
            job_id=self.number,
            layout=self.layout.model_dump(mode="json"),
            ledger=self.ledger.model_dump(mode="json", exclude_defaults=True) | {"format": self.ledger.format},
            reading=reading.model_dump(mode="json"),
        )
        with self.link.store.begin() as session:
            session.merge(row)
        self._last = reading
