"""`salv connect` and `salv disconnect`: the changes that SALV makes to a project, and their undoing."""

import base64
import re
import time
from collections.abc import Iterator
from functools import partial

from salv.backend import DEFAULT_URL
from salv.backend.changes import Change
from salv.backend.context import Context
from salv.backend.home import service_is_running
from salv.backend.inheriting import inherit, trained_version
from salv.backend.label_studio import plain_boxes
from salv.backend.label_studio.api import Api
from salv.backend.label_studio.config import parse_config
from salv.backend.label_studio.ordering import SAMPLING, VIEW_TITLE, honours_order, queue_view
from salv.backend.remote import ApiError, Json, seconds
from salv.backend.store.tables import Project
from salv.backend.targets import LABEL_STUDIO, Target
from salv.core.errors import SalvError
from salv.selectors.catalogue import DEFAULT_SELECTOR, selector_named

TITLE = "SALV"
USER = "salv"
_SETTINGS = ("sampling", "model_version", "show_collab_predictions")


def enrol(context: Context, remote_id: int) -> Project:
    """Make sure that the project exists and has boxes to draw, and have SALV work on it."""
    remote, _ = context.api.project(remote_id)
    parse_config(remote["label_config"])
    require_same_home(context, remote)
    return context.store.enrol(LABEL_STUDIO, remote_id, int(seconds(remote["created_at"])))


def require_same_home(context: Context, remote: Json) -> None:
    """Refuse to work on a project whose service keeps its files somewhere else than this command would."""
    known = context.store.find(LABEL_STUDIO, remote["id"], int(seconds(remote["created_at"])))
    if known and service_is_running(context.settings.home):
        return
    backend = find_backend(context.api, remote["id"], known.connection if known else None)
    # Listing the models has Label Studio call /setup, which tells a running service of the project.
    answers_from_elsewhere = backend and backend["state"] == "CO" and not service_is_running(context.settings.home)
    if backend and (answers_from_elsewhere or not context.store.find(LABEL_STUDIO, remote["id"])):
        raise SalvError(
            f"Project {remote['id']} is served by {backend['url']}, which does not use {context.settings.home}. "
            "Set SALV_HOME as it is for `salv serve`."
        )


def find_backend(api: Api, remote_id: int, connection: Json | None, url: str | None = None) -> Json | None:
    """Return SALV's entry among the project's models, even one that a person added by hand."""
    urls = {url, (connection or {}).get("url")}
    backends = api.get("api/ml/", project=remote_id)
    return next((b for b in backends if b["url"].rstrip("/") in urls or b["title"] == TITLE), None)


def find_webhooks(api: Api, remote_id: int, *backends: Json | None) -> list[Json]:
    """Return the webhooks to the `url` of any of the backends."""
    wanted = {f"{backend['url'].rstrip('/')}/webhook" for backend in backends if backend}
    return [webhook for webhook in api.get("api/webhooks/", project=remote_id) if webhook["url"] in wanted]


def check_guards(api: Api, remote_id: int, url: str) -> None:
    """Ask whether Label Studio would call this address, with requests that are invalid and so change nothing."""
    probes = {
        "ML_BLOCK_LOCAL_IP": ("api/ml/", {"project": remote_id, "url": url, "auth_method": "invalid"}),
        "SSRF_PROTECTION_ENABLED": ("api/webhooks/", {"project": remote_id, "url": url, "actions": ["invalid"]}),
    }
    blocking = []
    for setting, (path, body) in probes.items():
        try:
            api.post(path, body)
        except ApiError as error:
            if error.status == 403:
                blocking.append(f"{setting}=false")
    if blocking:
        raise SalvError(
            f"Label Studio refuses to call the local address {url}. "
            f"Restart it with {' and '.join(blocking)} in its environment."
        )


def plan_connect(
    context: Context,
    remote_id: int,
    url: str | None,
    selector: str | None,
    dry_run: bool,
    source_id: int | None = None,
    suggest_classes: bool = False,
) -> Iterator[Change]:
    """Yield the changes that are still needed. Each is applied, if at all, before the next is worked out."""
    selector = selector and selector_named(selector).name
    api, store = context.api, context.store
    remote, _ = api.project(remote_id)
    # People choose among videos themselves: only frames have a queue.
    config = parse_config(remote["label_config"])
    queued = not config.is_video
    if suggest_classes and config.is_video:
        raise SalvError(
            "--suggest-classes needs image tasks: Label Studio sends nothing when a box is drawn on a video."
        )
    source = trained_version(context, source_id, Target(LABEL_STUDIO, remote_id)) if source_id else None
    created_at = int(seconds(remote["created_at"]))
    known = store.find(LABEL_STUDIO, remote_id, created_at)
    earlier = known.connection if known else None
    url = (url or (earlier["url"] if earlier else DEFAULT_URL)).rstrip("/")
    if not url.startswith(("http://", "https://")):
        raise SalvError(f"--url must start with http:// or https://, as in {DEFAULT_URL}.")
    if re.match(r"https?://(?!localhost\b)[\w-]+(:\d+)?(/|$)", url):
        raise SalvError("Label Studio takes no webhook to a name without a dot. Give --url a full name or an IP.")
    check_guards(api, remote_id, url)
    backend = find_backend(api, remote_id, earlier, url)
    # Label Studio takes live predictions from a project's first model only.
    if others := [b["title"] for b in api.get("api/ml/", project=remote_id) if not backend or b["id"] < backend["id"]]:
        raise SalvError(f"The project already has the model {others[0]!r}. Remove it under Settings > Model first.")
    title = backend["title"] if backend and backend["title"] else TITLE
    honoured = dry_run or not queued or honours_order(api)
    before = earlier["before"] if earlier else {name: remote[name] for name in _SETTINGS}
    connection = {"url": url, "title": title, "before": before, "view": not honoured}

    password = context.settings.plain_password
    login = {"auth_method": "BASIC_AUTH", "basic_auth_user": USER, "basic_auth_pass": password} if password else {}
    fields = {"project": remote_id, "url": url, "title": title, "auth_method": "NONE", **login}
    fields["is_interactive"] = suggest_classes or config.has_plain_boxes
    yield Change(
        f"{'Keep' if backend else 'Add'} the model {title!r} at {url}{', with the password' if password else ''}.",
        partial(_register, context, backend, fields),
    )
    if source:
        yield Change(
            f"Start from model {source.number} of project {source_id}, in place of the base weights.",
            lambda: inherit(context, store.enrol(LABEL_STUDIO, remote_id, created_at).id, source),
        )
    selector = selector or (known and known.selector) or DEFAULT_SELECTOR
    yield Change(
        f"Queue frames by {selector}, as ranking predictions of version {title!r}."
        if queued
        else "Track every video in the background, and add its tracks as a prediction.",
        lambda: store.update(
            store.enrol(LABEL_STUDIO, remote_id, created_at).id,
            connection=connection,
            selector=selector,
            queue_requested_at=time.time(),
        ),
    )
    yield Change(
        f"Send the project's events to {url}/webhook.", partial(_save_webhook, api, remote_id, url, backend, password)
    )
    wanted = {"show_collab_predictions": True, "model_version": title}
    wanted |= {"sampling": SAMPLING} if honoured and queued else {}
    for name, value in wanted.items():
        if remote[name] != value:
            yield Change(
                f"Set the project's {name} from {remote[name]!r} to {value!r}.",
                partial(api.patch, f"api/projects/{remote_id}/", **{name: value}),
            )
    if not honoured:
        yield Change(
            f"This Label Studio does not serve 'Label All Tasks' in SALV's order. Keep a tab {VIEW_TITLE!r}: open it "
            "and choose 'Label Tasks As Displayed'. That mode may give two people the same task.",
            lambda: _views(api, remote_id) or api.post("api/dm/views/", queue_view(remote_id)),
        )
    yield from plain_boxes.plan_adding(api, remote, suggest_classes)
    if not dry_run:
        store.update(store.enrol(LABEL_STUDIO, remote_id, created_at).id, read_requested_at=time.time())


def plan_disconnect(context: Context, remote_id: int) -> Iterator[Change]:
    api, store = context.api, context.store
    remote, _ = api.project(remote_id)
    require_same_home(context, remote)
    project = store.find(LABEL_STUDIO, remote_id, int(seconds(remote["created_at"])))
    connection = project.connection if project else None
    backend = find_backend(api, remote_id, connection)
    for webhook in find_webhooks(api, remote_id, backend, connection):
        yield Change(f"Remove the webhook {webhook['url']}.", partial(api.delete, f"api/webhooks/{webhook['id']}/"))
    if backend:
        yield Change(f"Remove the model {backend['title']!r}.", partial(api.delete, f"api/ml/{backend['id']}"))
    for view in _views(api, remote_id):
        yield Change(f"Remove the tab {VIEW_TITLE!r}.", partial(api.delete, f"api/dm/views/{view['id']}/"))
    yield from plain_boxes.plan_removing(api, remote)
    if connection:
        ours = {"sampling": SAMPLING, "model_version": connection["title"], "show_collab_predictions": True}
        for name, value in connection["before"].items():
            # A setting that someone has changed since is theirs. Removing the model may have emptied the version.
            if value != ours[name] and remote[name] in (ours[name], "", None):
                yield Change(
                    f"Set the project's {name} back to {value!r}.", partial(_restore, api, remote_id, name, value)
                )
    if project and (project.active or connection):
        yield Change(
            "Stop working on the project. Its tasks, annotations and predictions stay, and so do SALV's models.",
            partial(store.update, project.id, active=False, connection=None),
        )


def _register(context: Context, backend: Json | None, fields: Json) -> None:
    """Under label-studio-ml the service starts with its first /setup, so its home can only be checked afterwards."""
    api, remote_id = context.api, fields["project"]
    remote, _ = api.project(remote_id)
    _save_backend(api, backend, fields)
    try:
        require_same_home(context, remote)
    except SalvError:
        if backend is None and (added := find_backend(api, remote_id, None, fields["url"])):
            for webhook in find_webhooks(api, remote_id, added):
                api.delete(f"api/webhooks/{webhook['id']}/")
            api.delete(f"api/ml/{added['id']}")
            _restore(api, remote_id, "model_version", remote["model_version"])
        raise


def _save_backend(api: Api, backend: Json | None, fields: Json) -> None:
    try:
        api.patch(f"api/ml/{backend['id']}", **fields) if backend else api.post("api/ml/", fields)
    except ApiError as error:
        if error.status != 400:
            raise
        if "health check failed" in str(error):
            raise SalvError(
                f"Label Studio can't reach SALV at {fields['url']}. Start `salv serve`, and give --url as Label "
                "Studio sees it: inside a container, 127.0.0.1 is the container itself."
            ) from error
        if "401" in str(error):
            raise SalvError("SALV refuses the password. Set SALV_PASSWORD as it is for `salv serve`.") from error
        raise


def _save_webhook(api: Api, remote_id: int, url: str, earlier: Json | None, password: str | None) -> None:
    """Label Studio adds a webhook with a model, but neither gives it the model's password nor moves it."""
    credentials = base64.b64encode(f"{USER}:{password}".encode()).decode()
    fields = {
        "url": f"{url}/webhook",
        "headers": {"Authorization": f"Basic {credentials}"} if password else {},
        "is_active": True,
        "send_payload": True,
        "send_for_all_actions": True,
    }
    webhooks = find_webhooks(api, remote_id, {"url": url}, earlier)
    if webhooks:
        api.patch(f"api/webhooks/{webhooks[0]['id']}/", **fields)
    else:
        api.post("api/webhooks/", {"project": remote_id, **fields})


def _restore(api: Api, remote_id: int, name: str, value: object) -> None:
    try:
        api.patch(f"api/projects/{remote_id}/", **{name: "" if value is None else value})
    except ApiError as error:
        # The earlier version's predictions may be gone, and Label Studio then refuses its name.
        if name != "model_version" or error.status != 400:
            raise
        api.patch(f"api/projects/{remote_id}/", model_version="")


def _views(api: Api, remote_id: int) -> list[Json]:
    return [view for view in api.get("api/dm/views/", project=remote_id) if view["data"].get("title") == VIEW_TITLE]
