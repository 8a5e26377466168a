"""Setting up a throw-away organisation on a CVAT server, for the tests and the benchmarks."""

import os
import secrets
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import httpx

from salv.backend.remote import Json


class Account:
    def __init__(self, url: str, token: str, organisation: str = "") -> None:
        self.token = token
        self.client = httpx.Client(base_url=f"{url}/api/", headers={"Authorization": f"Bearer {token}"}, timeout=120)
        self._context = {"org": organisation} if organisation else {}

    def __call__(self, method: str, path: str, body: Any = None, files: Any = None, **query: Any) -> Any:
        content = {"data": body, "files": files} if files else {"json": body}
        reply = self.client.request(method, path, params=self._context | query, **content)
        if not reply.is_success:
            raise RuntimeError(f"{method} {path}: {reply.status_code} {reply.text[:500]}")
        return reply.json() if reply.content else None

    def all(self, path: str, **query: Any) -> list[Json]:
        page = 1
        found: list[Json] = []
        while True:
            reply = self("GET", path, sort="id", page_size=500, page=page, **query)
            page, found = page + 1, [*found, *reply["results"]]
            if not reply["next"]:
                return found


class Site:
    """`token` is an admin's. `remove` deletes all that was made, except the users: no token may do that."""

    def __init__(self, url: str, token: str, slug: str | None = None) -> None:
        self.url = url.rstrip("/")
        self.slug = slug or f"salv-{secrets.token_hex(4)}"
        self._root = Account(self.url, token)
        self._id = self._root("POST", "organizations", {"slug": self.slug})["id"]
        self.admin = Account(self.url, token, self.slug)

    def account(self, role: str | None, read_only: bool = False) -> Account:
        """Register a user, who with no `role` stays outside the organisation."""
        name, password = f"{role or 'outsider'}_{secrets.token_hex(4)}", secrets.token_urlsafe(16)
        email = f"{name}@example.test"
        login = {"username": name, "email": email, "password1": password, "password2": password}
        httpx.post(f"{self.url}/api/auth/register", json=login, timeout=60).raise_for_status()
        wish = {"name": "test", "read_only": read_only}
        token = httpx.post(f"{self.url}/api/auth/access_tokens", json=wish, auth=(name, password), timeout=60).json()
        if role:
            self.admin("POST", "invitations", {"role": role, "email": email})
        return Account(self.url, token["value"], self.slug if role else "")

    def project(self, labels: Sequence[str | Json], name: str = "Straße <1>") -> int:
        specs = [{"name": label, "type": "rectangle"} if isinstance(label, str) else label for label in labels]
        coloured = [{"color": "#2080c0", **spec} for spec in specs]
        return int(self.admin("POST", "projects", {"name": name, "labels": coloured})["id"])

    def remove(self) -> None:
        self._root("DELETE", f"organizations/{self._id}")


@contextmanager
def benchmark_site() -> Iterator[Site]:
    if not (os.environ.get("CVAT_URL") and os.environ.get("CVAT_ACCESS_TOKEN")):
        sys.exit("Skipped: this needs a CVAT server. Set CVAT_URL, and CVAT_ACCESS_TOKEN to an admin's token.")
    site = Site(os.environ["CVAT_URL"], os.environ["CVAT_ACCESS_TOKEN"])
    try:
        yield site
    finally:
        site.remove()


def add_task(owner: Account, files: Mapping[str, bytes], data: Json | None = None, **fields: Any) -> list[Json]:
    """Upload one video or some images, and return the task's jobs."""
    task = owner("POST", "tasks", {"name": "footage", **fields})["id"]
    parts = {f"client_files[{place}]": item for place, item in enumerate(files.items())}
    request = owner("POST", f"tasks/{task}/data", {"image_quality": 70, **(data or {})}, parts)["rq_id"]
    while (state := owner("GET", f"requests/{request}"))["status"] != "finished":
        if state["status"] == "failed":
            raise RuntimeError(state["message"])
        time.sleep(0.2)
    return owner.all("jobs", task_id=task)
