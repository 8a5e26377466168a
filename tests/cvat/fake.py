"""A stateful CVAT 2.54.1, as far as SALV and its tests use one. test_contract.py holds it to real replies."""

import base64
import hashlib
import hmac
import io
import json
import re
import tempfile
import threading
import zipfile
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

import av
import httpx

from deploy.sample_clip import write_video
from salv.core.images import decode_image, encode_jpeg
from tests.cvat import fake_annotations
from tests.cvat.fake_annotations import KINDS, RefusalError

ADMIN_TOKEN = "admin-token"
_ROUTES = []


def route(methods, pattern):
    def register(function):
        _ROUTES.append((methods.split(), re.compile(pattern.replace("#", r"(\d+)") + "/?"), function))
        return function

    return register


def public(document):
    return {name: value for name, value in document.items() if not name.startswith("_")}


class FakeCvat:
    """Fields that start with an underscore stay inside. With `blocks_webhooks`, it answers as smokescreen does."""

    def __init__(self):
        self.blocks_webhooks = False
        self.tables = defaultdict(dict)
        self._ids, self._lock, self._clock = Counter(), threading.RLock(), datetime.now(UTC)
        self._deliveries = []
        admin = self.add("users", username="admin", email="admin@example.test", is_superuser=True)
        self.add("tokens", value=ADMIN_TOKEN, read_only=False, owner=public(admin))

    def now(self):
        self._clock = max(datetime.now(UTC), self._clock + timedelta(microseconds=5))
        return self._clock.isoformat(timespec="microseconds").replace("+00:00", "Z")

    def next_id(self, table):
        self._ids[table] += 1
        return self._ids[table]

    def add(self, table, **fields):
        number = self.next_id(table)
        self.tables[table][number] = {"id": number, **fields}
        return self.tables[table][number]

    def dated(self):
        return {"created_date": self.now(), "updated_date": self.now()}

    def where(self, table, **wanted):
        return [own for own in self.tables[table].values() if all(own[n] == value for n, value in wanted.items())]

    def answer(self, method, path, query, body, authorization):
        with self._lock:
            self.method, self.query, self.body = method, query, body
            try:
                self._sign_in(path, authorization or "")
                found = (
                    (f, m) for methods, pattern, f in _ROUTES if method in methods if (m := pattern.fullmatch(path))
                )
                function, match = next(found, (None, None))
                if function is None:
                    raise RefusalError(404)
                reply = function(self, *(int(part) if part.isdecimal() else part for part in match.groups()))
                status, reply = reply if isinstance(reply, tuple) else (200, reply)
                reply = reply if isinstance(reply, bytes) else json.loads(json.dumps(reply))
            except RefusalError as refusal:
                status, reply = refusal.status, {"detail": refusal.detail}
            deliveries, self._deliveries = self._deliveries, []
        for webhook, delivery in deliveries:
            self._deliver(webhook, delivery)
        return status, reply

    def _sign_in(self, path, authorization):
        scheme, _, secret = authorization.partition(" ")
        self.token = next(iter(self.where("tokens", value=secret)), None)
        if scheme == "Basic":
            [self.user] = self.where("users", username=base64.b64decode(secret).decode().partition(":")[0])
        elif self.token:
            self.user = self.tables["users"][self.token["owner"]["id"]]
        elif path not in ("auth/register", "server/about"):
            raise RefusalError(401)
        if self.token and self.token["read_only"] and self.method != "GET":
            raise RefusalError(403)
        self.organisation = next((own["id"] for own in self.where("organizations", slug=self.query.get("org"))), None)

    def may_see(self, document):
        if self.user["is_superuser"] or self.user["id"] in (
            document.get("_owner"),
            (document.get("assignee") or {}).get("id"),
        ):
            return True
        members = self.where("memberships", organization=document["organization"], _user=self.user["id"])
        return any(own["role"] in ("owner", "maintainer") for own in members)

    def one(self, table, number):
        if number not in self.tables[table]:
            raise RefusalError(404)
        document = self.tables[table][number]
        if not self.may_see(self.tables["jobs"][document["job"]] if table == "issues" else document):
            raise RefusalError(403)
        return document

    def page(self, documents, order="-id"):
        size, page = int(self.query.get("page_size", 10)), int(self.query.get("page", 1))
        documents = sorted(documents, key=lambda own: own["id"], reverse=self.query.get("sort", order) != "id")
        if page > 1 and (page - 1) * size >= len(documents):
            raise RefusalError(404)
        shown = [public(own) for own in documents[(page - 1) * size : page * size]]
        return {
            "count": len(documents),
            "next": "http://elsewhere.invalid/" if page * size < len(documents) else None,
            "results": shown,
        }

    def listed(self, table):
        def fits(own):
            values = {name.lstrip("_"): str(value).lower() for name, value in own.items() if name != "_pixels"}
            names = ("project_id", "task_id", "job_id", "issue_id", "resolved")
            return all(values.get(name) == self.query[name] for name in names if name in self.query)

        inside = [
            own for own in self.tables[table].values() if own.get("organization", own.get("_org")) == self.organisation
        ]
        return [own for own in inside if fits(own) and ("organization" not in own or self.may_see(own))]

    @route("GET", "server/about")
    def about(self):
        return {"version": "2.54.1"}

    @route("POST", "auth/register")
    def register(self):
        return 201, self.add("users", username=self.body["username"], email=self.body["email"], is_superuser=False)

    @route("POST", "auth/access_tokens")
    def make_token(self):
        owner = {"id": self.user["id"], "username": self.user["username"]}
        value = f"token-{self.next_id('secrets')}"
        return 201, self.add("tokens", value=value, read_only=self.body.get("read_only", True), owner=owner)

    @route("GET", "auth/access_tokens/self")
    def own_token(self):
        return {"read_only": self.token["read_only"]}

    @route("GET", "users/self")
    def own_user(self):
        return self.user

    @route("GET POST", "organizations")
    def organisations(self):
        if self.method == "POST":
            return 201, self.add("organizations", slug=self.body["slug"])
        own = {member["organization"] for member in self.where("memberships", _user=self.user["id"])}
        return self.page(
            o for o in self.tables["organizations"].values() if o["id"] in own or self.user["is_superuser"]
        )

    @route("POST", "invitations")
    def invite(self):
        [user] = self.where("users", email=self.body["email"])
        fields = {"role": self.body["role"], "user": {"id": user["id"]}, "_user": user["id"]}
        return 201, public(self.add("memberships", organization=self.organisation, **fields))

    @route("GET", "memberships")
    def memberships(self):
        return self.page(self.where("memberships", organization=self.organisation))

    @route("DELETE", "(organizations|tasks|webhooks|issues)/#")
    def delete(self, table, number):
        if self.tables[table].pop(number, None) is None:
            raise RefusalError(404)
        doomed = {"tasks": ("jobs", "task_id"), "issues": ("comments", "issue")}.get(table)
        for own in self.where(doomed[0], **{doomed[1]: number}) if doomed else ():
            del self.tables[doomed[0]][own["id"]]
        return 204, None

    def _add_labels(self, **owner):
        for label in self.body.get("labels", ()):
            specs = [{"id": self.next_id("attributes"), **spec} for spec in label.get("attributes", ())]
            if "id" in label:
                self.tables["labels"][label["id"]]["attributes"] += specs
            else:
                fields = {"name": label["name"], "type": label.get("type", "any"), "attributes": specs}
                self.add("labels", **fields, _owner=tuple(*owner.items()))

    def labels_of(self, task):
        owner = ("project", task["project_id"]) if task["project_id"] else ("task", task["id"])
        return {label["id"]: label for label in self.where("labels", _owner=owner)}

    @route("GET", "labels")
    def labels(self):
        if "task_id" in self.query:
            return self.page(self.labels_of(self.one("tasks", int(self.query["task_id"]))).values(), "id")
        return self.page(self.where("labels", _owner=("project", int(self.query["project_id"]))), "id")

    @route("POST", "(projects|tasks)")
    def create(self, table):
        fields = {
            "name": self.body["name"],
            "organization": self.organisation,
            "_owner": self.user["id"],
            **self.dated(),
        }
        if table == "tasks":
            fields |= {"project_id": self.body.get("project_id"), "size": 0, "_wishes": self.body}
        own = self.add(table, **fields)
        self._add_labels(**{table[:-1]: own["id"]})
        return 201, public(own)

    @route("PATCH", "tasks/#")
    def change_task(self, number):
        self.one("tasks", number).update(self.body)
        return public(self.one("tasks", number))

    @route("PATCH", "projects/#")
    def change_project(self, number):
        self._add_labels(project=number)
        return public(self.one("projects", number))

    @route("GET", "(projects|tasks|jobs)/#")
    def get(self, table, number):
        self._count_issues()
        return public(self.one(table, number))

    @route("GET", "(tasks|jobs|issues|comments|webhooks)")
    def list(self, table):
        self._count_issues()
        return self.page(self.listed(table))

    def _count_issues(self):
        counts = Counter(issue["job"] for issue in self.tables["issues"].values())
        for job in self.tables["jobs"].values():
            job["issues"] = {"count": counts[job["id"]]}

    @route("POST", "tasks/#/data")
    def upload(self, number):
        task = self.one("tasks", number)
        files = sorted((name[1], content) for name, content in self.body.items() if isinstance(name, tuple))
        options = {name: value.decode() for name, value in self.body.items() if isinstance(name, str)}
        is_video = files[0][0].endswith(".mp4")
        if is_video:
            with av.open(io.BytesIO(files[0][1])) as video:
                pictures = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
        else:
            pictures = [decode_image(content, name) for name, content in files]
        start, step = int(options.get("start_frame", 0)), int(options.get("frame_filter", "step=1")[5:])
        sources = range(start, int(options.get("stop_frame", len(pictures) - 1)) + 1, step)
        sizes = [{"width": own.shape[1], "height": own.shape[0]} for own in pictures]
        task.update(
            size=len(sources), _sources=sources, _pixels=[pictures[source] for source in sources], _deleted=set()
        )
        task["_meta"] = {
            "chunk_size": int(options.get("chunk_size", 72)),
            "frame_filter": options.get("frame_filter", ""),
            "frames": [sizes[n] | {"name": files[n][0]} for n in ([0] if is_video else sources)],
        }
        task["mode"] = "interpolation" if is_video else "annotation"
        length = task["_wishes"].get("segment_size") or len(sources)
        overlap = task["_wishes"].get("overlap", 5 if is_video and length < len(sources) else 0)
        for first in range(0, max(len(sources) - overlap, 1), length - overlap):
            self._add_job(task, first, min(first + length, len(sources)) - 1)
        return 202, {"rq_id": f"task-{number}"}

    @route("GET", "requests/(.+)")
    def request(self, name):
        return {"status": "finished"}

    def _add_job(self, task, first, last, only=None):
        fields = {"task_id": task["id"], "project_id": task["project_id"], "organization": task["organization"]}
        fields |= {"assignee": None, "dimension": "2d", "stage": "annotation", "state": "new", "mode": task["mode"]}
        fields |= {"start_frame": first, "stop_frame": last, "type": "ground_truth" if only else "annotation"}
        inner = {"_owner": task["_owner"], "_only": only, "_annotations": {kind: {} for kind in KINDS}}
        return self.add("jobs", **fields, **inner, **self.dated())

    @route("POST", "jobs")
    def add_truth(self):
        task = self.one("tasks", self.body["task_id"])
        return 201, public(self._add_job(task, 0, task["size"] - 1, self.body["frames"]))

    @route("PATCH", "jobs/#")
    def change_job(self, number):
        job, changes = self.one("jobs", number), dict(self.body)
        if "assignee" in changes:
            changes["assignee"] = {key: self.tables["users"][changes["assignee"]][key] for key in ("id", "username")}
        job.update({"state": "new"} if "stage" in changes else {}, **changes)
        self._touch(job)
        return public(job)

    def _touch(self, job):
        job["updated_date"] = self.tables["tasks"][job["task_id"]]["updated_date"] = self.now()
        self._announce("update:job", job, job=public(job))

    @route("GET PATCH", "(tasks|jobs)/#/data/meta")
    def meta(self, table, number):
        own = self.one(table, number)
        task = self.tables["tasks"][own.get("task_id", number)]
        first, last = own.get("start_frame", 0), own.get("stop_frame", task["size"] - 1)
        numbers, sources, only = set(range(first, last + 1)), task["_sources"], own.get("_only")
        if self.method == "PATCH":
            task.update(
                _deleted=(task["_deleted"] - numbers) | set(self.body["deleted_frames"]), updated_date=self.now()
            )
            self._announce("update:task", task)
        frames = task["_meta"]["frames"]
        return task["_meta"] | {
            "start_frame": sources[first],
            "stop_frame": sources[last],
            "frames": frames if task["mode"] == "interpolation" else frames[first : last + 1],
            "deleted_frames": sorted(task["_deleted"] & set(only or numbers)),
            "included_frames": only and [sources[number] for number in only],
        }

    @route("GET", "jobs/#/data")
    def pixels(self, number):
        job = self.one("jobs", number)
        task = self.tables["tasks"][job["task_id"]]
        pictures, size = task["_pixels"][job["start_frame"] : job["stop_frame"] + 1], task["_meta"]["chunk_size"]
        if self.query["type"] == "frame":
            if not job["start_frame"] <= int(self.query["number"]) <= job["stop_frame"]:
                raise RefusalError(400)
            return encode_jpeg(task["_pixels"][int(self.query["number"])])
        if not (pictures := pictures[int(self.query["index"]) * size :][:size]):
            raise RefusalError(400)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "chunk.mp4")
            if task["mode"] == "interpolation":
                write_video(path, pictures)
            else:
                with zipfile.ZipFile(path, "w") as archive:
                    for place, picture in enumerate(pictures):
                        archive.writestr(f"{place:06d}.jpeg", encode_jpeg(picture))
            return path.read_bytes()

    @route("GET PATCH PUT", "jobs/#/annotations")
    def annotations(self, number):
        job = self.one("jobs", number)
        labels = self.labels_of(self.tables["tasks"][job["task_id"]])
        if self.method == "GET":
            return fake_annotations.read(job["_annotations"], labels)
        reply = fake_annotations.write(
            job["_annotations"], self.query.get("action", "put"), self.body, labels, self.next_id
        )
        self._touch(job)
        return reply

    @route("POST", "issues")
    def add_issue(self):
        job = self.one("jobs", self.body["job"])
        if job["organization"] != self.organisation:
            raise RefusalError(403)
        inner = {"_org": job["organization"], "_job_id": job["id"], "_task_id": job["task_id"]}
        fields = {name: self.body[name] for name in ("job", "frame", "position")}
        issue = self.add("issues", **fields, resolved=self.body.get("resolved", False), **inner, **self.dated())
        self.add("comments", issue=issue["id"], message=self.body["message"], _issue_id=issue["id"], **inner)
        return 201, public(issue)

    @route("PATCH", "issues/#")
    def change_issue(self, number):
        issue = self.one("issues", number)
        issue.update(self.body, updated_date=self.now())
        self._announce("update:issue", self.tables["jobs"][issue["job"]], issue=public(issue))
        return public(issue)

    @route("POST", "webhooks")
    def add_webhook(self):
        fields = {"description": "", "is_active": True, "project_id": None, "_org": self.organisation, "_secret": ""}
        self._check_address()
        return 201, self.change_webhook(self.add("webhooks", **fields)["id"])

    @route("PATCH", "webhooks/#")
    def change_webhook(self, number):
        self._check_address()
        webhook = self.tables["webhooks"][number]
        webhook.update({"_secret" if name == "secret" else name: value for name, value in self.body.items()})
        webhook["events"] = sorted(webhook["events"])
        return public(webhook)

    def _check_address(self):
        if "." not in httpx.URL(self.body.get("target_url", "http://127.0.0.1")).host:
            raise RefusalError(400, "Enter a valid URL.")

    @route("POST", "webhooks/#/ping")
    def ping(self, number):
        return public(self._deliver(self.tables["webhooks"][number], self._log(number, {"event": "ping"})))

    @route("GET", "webhooks/#/deliveries")
    def deliveries(self, number):
        return self.page(self.where("deliveries", webhook_id=number))

    def _announce(self, event, source, **payload):
        for own in self.where("webhooks", is_active=True, _org=source["organization"]):
            if event in own["events"] and own["project_id"] in (None, source["project_id"]):
                self._deliveries.append((own, self._log(own["id"], {"event": event, **payload})))

    def _log(self, number, payload):
        return self.add("deliveries", webhook_id=number, event=payload["event"], request=payload, **self.dated())

    def _deliver(self, webhook, delivery):
        content = json.dumps(delivery["request"]).encode()
        headers = {
            "X-Signature-256": "sha256=" + hmac.new(webhook["_secret"].encode(), content, hashlib.sha256).hexdigest()
        }
        try:
            blocked = self.blocks_webhooks
            delivery["status_code"] = (
                407 if blocked else _CLIENT.post(webhook["target_url"], content=content, headers=headers).status_code
            )
        except httpx.TransportError:
            delivery["status_code"] = 502
        return delivery


_CLIENT = httpx.Client(trust_env=False, limits=httpx.Limits(max_keepalive_connections=0))
