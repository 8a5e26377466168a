"""`salv doctor` for CVAT: following one real frame from CVAT to SALV, and an event back."""

from collections.abc import Iterator
from functools import cached_property

from salv.backend.context import Context
from salv.backend.cvat import webhook
from salv.backend.cvat.connection import require_labels, require_role, require_writing_token
from salv.backend.cvat.host import CvatHost
from salv.backend.cvat.link import Remote
from salv.backend.findings import Finding, examine
from salv.backend.home import service_is_running
from salv.backend.remote import Json
from salv.backend.targets import Target
from salv.core.errors import SalvError


class Doctor:
    def __init__(self, context: Context, target: Target) -> None:
        self._context = context
        self._target = target
        self._reconnect = f"Run `salv connect cvat {target.option}`."

    def examine(self) -> Iterator[Finding]:
        return examine(
            {
                "token": self._token,
                "access": self._access,
                "labels": self._labels,
                "ledger": self._ledger,
                "media": self._media,
                "service": self._service,
                "queue": self._queue,
                "webhook": self._webhook,
            }
        )

    @cached_property
    def _user(self) -> Json:
        return require_writing_token(self._context.cvat)

    @cached_property
    def _remote(self) -> Remote:
        return Remote.open(self._context.cvat, self._target)

    @cached_property
    def _host(self) -> CvatHost:
        project = self._remote.stored(self._context.store)
        if not (project and project.active):
            raise SalvError(f"The {self._target} is not connected in {self._context.settings.home}. {self._reconnect}")
        return CvatHost(self._context, project)

    def _token(self) -> str:
        name, api = self._user["username"], self._context.cvat
        return f"The token lets {name} write to CVAT {api.get('server/about')['version']} at {api.url}."

    def _access(self) -> str:
        require_role(self._remote, self._user)
        where = "its organisation" if self._remote.document["organization"] else "no organisation"
        return f"{self._remote.document['name']!r} has {len(self._remote.jobs())} jobs, in {where}."

    def _labels(self) -> str:
        return f"Boxes are labelled {', '.join(require_labels(self._remote).names.values())}."

    def _ledger(self) -> str:
        self._host.catch_up()
        return f"SALV knows what it wrote, and has {len(self._host.check_places)} checked frames."

    def _media(self) -> str:
        layout = next((job.layout for job in self._host.jobs.values() if len(job.layout.numbers)), None)
        if layout is None:
            raise SalvError(f"The {self._target} has no frames yet. Add a task with images or a video.")
        number = int(layout.numbers[0])
        for _, pixels in self._host.read([layout.frame(number)]):
            return f"Frame {number} of job {layout.job} is {pixels.shape[1]}x{pixels.shape[0]}."
        raise SalvError(f"Frame {number} of job {layout.job} can't be decoded. `salv status` says why.")

    def _service(self) -> str:
        if not service_is_running(self._context.settings.home):
            raise SalvError(f"No service is running on {self._context.settings.home}. Start `salv serve`.")
        activities = self._context.store.activities(self._host.project.id).values()
        if failed := next((own for own in activities if own.problem and own.kind != "media"), None):
            raise SalvError(f"The service reports: {failed.problem}")
        return "The service is running."

    def _queue(self) -> str:
        readings, known = [job.reading for job in self._host.jobs.values()], self._host.project.known_labels
        written, asked = sum(bool(own.written) for own in readings), sum(len(own.asked) for own in readings)
        unknown = sorted(set(self._host.labels.names.values()) - set(known)) if known is not None else []
        note = f" The model does not know {', '.join(unknown)} until frames are checked." if unknown else ""
        return f"{written} of {len(readings)} jobs have proposals so far, and {asked} frames are queued.{note}"

    def _webhook(self) -> str:
        if webhook.owner_of(self._remote) is None:
            return f"This task can have none. {webhook.POLLING}"
        if not (found := [own for own in webhook.find_webhooks(self._remote) if own["is_active"]]):
            raise SalvError(f"There is no active webhook. {self._reconnect} {webhook.POLLING}")
        if fault := webhook.ping_fault(self._remote, found[0]):
            raise SalvError(fault)
        return f"CVAT's signed events reach {found[0]['target_url']}."
