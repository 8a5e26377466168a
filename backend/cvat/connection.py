"""`salv connect cvat` and `salv disconnect cvat`."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from salv.backend import DEFAULT_URL
from salv.backend.changes import Change
from salv.backend.context import Context
from salv.backend.cvat import webhook, writing
from salv.backend.cvat.api import Api
from salv.backend.cvat.host import CvatHost
from salv.backend.cvat.job import Job
from salv.backend.cvat.labels import Labels
from salv.backend.cvat.link import Connection, Link, Remote
from salv.backend.cvat.planning import Wish, plan_writes
from salv.backend.home import service_is_running
from salv.backend.inheriting import inherit, trained_version
from salv.backend.remote import ApiError, Json
from salv.backend.store.tables import Project
from salv.backend.targets import Target
from salv.core.boxes import Boxes
from salv.core.errors import SalvError
from salv.selectors.catalogue import DEFAULT_SELECTOR, selector_named


@dataclass(frozen=True)
class Options:
    """What is None stays as it was."""

    url: str | None = None
    selector: str | None = None
    source_id: int | None = None
    completion_checks: bool | None = None
    without_ledger: bool = False


def require_writing_token(api: Api) -> Json:
    """Return the token's user."""
    user: Json = api.get("users/self")
    if api.get("auth/access_tokens/self")["read_only"]:
        raise SalvError(
            "CVAT_ACCESS_TOKEN is read-only, as CVAT's tokens are by default. Make one under Profile > Security with "
            "'Read-only' cleared."
        )
    return user


def require_role(remote: Remote, user: Json) -> None:
    """A supervisor or worker gets lists that leave out other people's tasks, and no error."""
    if remote.document["organization"] and not user["is_superuser"]:
        members = remote.api.pages("memberships")
        role = next((own["role"] for own in members if own["user"]["id"] == user["id"]), "outsider")
        if role not in ("owner", "maintainer"):
            raise SalvError(
                f"{user['username']} is a {role} in the organisation of {remote.target}, and so can't see all of its "
                "jobs. Give that user the role maintainer."
            )


def require_labels(remote: Remote) -> Labels:
    if not (labels := remote.labels()).names:
        raise SalvError(f"The {remote.target} has no label for rectangles. Add one of type 'Rectangle' or 'Any'.")
    return labels


def plan_connect(context: Context, target: Target, options: Options, dry_run: bool) -> Iterator[Change]:
    """Yield the changes that are still needed. Each is applied, if at all, before the next is worked out."""
    store, selector = context.store, options.selector and selector_named(options.selector).name
    user = require_writing_token(context.cvat)
    remote = Remote.open(context.cvat, target)
    require_role(remote, user)
    require_labels(remote)
    source = trained_version(context, options.source_id, target) if options.source_id else None
    known = remote.stored(store)
    earlier = Connection.of(known)
    url = (options.url or earlier.url or DEFAULT_URL).rstrip("/")
    if not url.startswith(("http://", "https://")):
        raise SalvError(f"--url must start with http:// or https://, as in {DEFAULT_URL}.")
    completion = earlier.completion_checks if options.completion_checks is None else options.completion_checks
    wanted = Connection(
        url=url, secret=earlier.secret or secrets.token_hex(32), webhook=earlier.webhook, completion_checks=completion
    )
    selector = selector or (known and known.selector) or DEFAULT_SELECTOR

    if source:
        yield Change(
            f"Start from model {source.number} of project {options.source_id}, in place of the base weights.",
            lambda: inherit(context, _enrol(context, remote).id, source),
        )
    if not (known and known.active and known.selector == selector and wanted == earlier) or options.without_ledger:
        counted = "all of its frames" if completion else "only the frames that people resolved or touched"
        yield Change(
            f"Propose boxes in every unfinished job of {remote.document['name']!r}, and queue frames by {selector}, "
            f"as issues. Finishing a job checks {counted}.",
            partial(_start, context, remote, wanted, selector, options.without_ledger),
        )
    yield from _plan_webhook(context, remote, wanted, dry_run)
    if not service_is_running(context.settings.home):
        yield Change(f"No service is running on {context.settings.home}. Start `salv serve`.", is_advice=True)


def _enrol(context: Context, remote: Remote) -> Project:
    """The service leaves it alone until it has been read."""
    return context.store.enrol(remote.target.host, remote.target.remote_id, remote.created_at, active=False)


def _start(context: Context, remote: Remote, connection: Connection, selector: str, without_ledger: bool) -> None:
    store, project = context.store, _enrol(context, remote)
    store.update(project.id, connection=connection.model_dump(), selector=selector)
    host = CvatHost(context, store.project(project.id))
    host.catch_up(disown=without_ledger)
    if not host.loop.versions.current() and host.loop.is_behind(host.survey()):
        store.update(project.id, train_requested_at=time.time())
    store.update(project.id, active=True, read_requested_at=time.time())


def _plan_webhook(context: Context, remote: Remote, connection: Connection, dry_run: bool) -> Iterator[Change]:
    if (owner := webhook.owner_of(remote)) is None:
        yield Change(f"A task outside any project or organisation has no webhook. {webhook.POLLING}", is_advice=True)
        return
    project, found = remote.stored(context.store), webhook.find_webhooks(remote)
    address = f"{connection.url}{webhook.PATH}/{project.id if project else 'ID'}"
    fields = {"target_url": address, "is_active": True, "events": webhook.EVENTS}
    refusals: list[str] = []

    def save() -> None:
        assert project
        body = fields | {"secret": connection.secret, "description": webhook.description_of(remote)}
        try:
            if found:
                remote.api.patch(f"webhooks/{found[0]['id']}", body)
            number = found[0]["id"] if found else remote.api.post("webhooks", body | owner)["id"]
        except ApiError as error:
            if error.status not in (400, 403):
                raise
            refusals.append(f"{error} It takes no host name without a dot: give --url with an IP address.")
        else:
            context.store.update(project.id, connection=connection.model_dump() | {"webhook": number})

    if not (found and found[0]["id"] == connection.webhook and all(found[0][n] == v for n, v in fields.items())):
        yield Change(f"Send signed events to {address}.", save)
    if refusals:
        yield Change(f"There is no webhook. {refusals[0]} {webhook.POLLING}", is_advice=True)
    elif not dry_run and (fault := webhook.ping_fault(remote, webhook.find_webhooks(remote)[0])):
        yield Change(fault, is_advice=True)


def plan_disconnect(context: Context, target: Target, remove_proposals: bool) -> Iterator[Change]:
    remote = Remote.open(context.cvat, target)
    project, jobs = remote.stored(context.store), remote.jobs()
    if project is None and (remove_proposals or webhook.find_webhooks(remote)):
        raise SalvError(
            f"{context.settings.home} has no ledger of {target}. Set SALV_HOME as it is for `salv serve`. If that "
            f"folder is lost, run `salv connect cvat {target.option} --without-ledger` first."
        )
    if project is None:
        return
    if project.active:
        yield Change(
            "Stop working on it. SALV's models and its ledger stay.",
            partial(context.store.update, project.id, active=False),
        )
    for own in webhook.find_webhooks(remote):
        yield Change(f"Remove the webhook {own['target_url']}.", partial(remote.api.delete, f"webhooks/{own['id']}"))
    link = Link.open(context, project)
    for number in (job["id"] for job in jobs if job["issues"]["count"] or remove_proposals):
        with Job.open(link, number) as job:
            if asks := [ask for ask in job.ledger.asks if ask.state == "open" and ask.kind != "mark"]:
                yield Change(f"Remove {len(asks)} open issues from job {number}.", partial(writing.withdraw, job, asks))
            nothing = Wish(dict.fromkeys(job.layout.numbers.tolist(), Boxes.of()), clearing=True)
            if remove_proposals and not job.is_finished and (plan := plan_writes(job.contents, nothing, started=True)):
                yield Change(
                    f"Remove {len(plan.delete) + len(plan.update)} untouched proposals from job {number}.",
                    partial(_clear, job, nothing),
                )


def _clear(job: Job, nothing: Wish) -> None:
    writing.write(job, nothing)
    job.ledger.written = None
