"""The webhook by which CVAT tells SALV to look again."""

from salv.backend.cvat.link import Remote
from salv.backend.remote import Json
from salv.backend.targets import CVAT

PATH = "/cvat/webhook"
# A save has no event of its own: it shows as "update:job". Deleting a frame shows as "update:task".
EVENTS = ["create:job", "delete:issue", "delete:job", "update:issue", "update:job", "update:project", "update:task"]
POLLING = "SALV works without it, by asking CVAT every 15 s."


def owner_of(remote: Remote) -> Json | None:
    """A webhook belongs to a project or an organisation. A task may have neither."""
    project = remote.target.remote_id if remote.target.host == CVAT else remote.document["project_id"]
    if project:
        return {"type": "project", "project_id": project}
    return {"type": "organization"} if remote.document["organization"] else None


def description_of(remote: Remote) -> str:
    return f"SALV, for {remote.target}"


def find_webhooks(remote: Remote) -> list[Json]:
    return [own for own in remote.api.pages("webhooks") if own["description"] == description_of(remote)]


def ping_fault(remote: Remote, webhook: Json) -> str | None:
    """Have CVAT call SALV, and explain a failure."""
    status = remote.api.post(f"webhooks/{webhook['id']}/ping")["status_code"]
    url = webhook["target_url"].partition(PATH)[0]
    blocked = (
        "CVAT's proxy, smokescreen, blocks private addresses until its admin allows one: start CVAT with "
        "SMOKESCREEN_OPTS=--allow-address=IP, with the address of SALV's machine."
    )
    reachable = (
        "Give --url as CVAT's containers see it: there 127.0.0.1 is the container itself, and the machine that runs "
        "them is often 172.17.0.1. `salv serve` must be running, with --host and SALV_PASSWORD for such an address."
    )
    if status == 200:
        return None
    if status == 407:
        return f"CVAT's call to {url} was blocked (407). {blocked} {reachable} {POLLING}"
    if status in (401, 404):
        return f"{url} does not know this webhook ({status}). Set SALV_HOME as it is for `salv serve`. {POLLING}"
    return f"CVAT's call to {url} failed ({status}). {reachable} Also, {blocked} {POLLING}"
