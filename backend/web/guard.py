"""Refusing requests before their bodies are read."""

import asyncio
import base64
import hmac
import ipaddress
from contextlib import nullcontext
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# "Retrieve Predictions" on 100,000 tasks, each with its earlier predictions, stays below this.
MAX_REQUEST_BYTES = 512 * 2**20
# An event of CVAT's, or a request to the API, takes a few kilobytes.
MAX_SMALL_BYTES = 2**20
# Parsed, a request takes several times its size, so those beyond this wait for each other.
_LARGE_BYTES = 16 * 2**20
_CALLED_BY_HOSTS = ("/setup", "/predict", "/webhook", "/versions", "/cvat/")


class Guard:
    """With a password, everything but `/health` needs it, by HTTP basic authentication under any user name.

    CVAT's webhooks can't send one. They go to the paths that start with `signed`, whose routes check a signature.
    """

    def __init__(self, app: ASGIApp, password: str | None, signed: str) -> None:
        self._signed = signed
        self._app = app
        self._password = password
        self._one_large = asyncio.Lock()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["method"], scope["path"]) == ("GET", "/health"):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        if refusal := self._refusal(headers, scope["path"]):
            return await refusal(scope, receive, send)
        async with self._one_large if int(headers.get("content-length", 0)) > _LARGE_BYTES else nullcontext():
            return await self._app(scope, receive, send)

    def _refusal(self, headers: Headers, path: str) -> JSONResponse | None:
        is_signed, is_hosts = path.startswith(self._signed), path.startswith(_CALLED_BY_HOSTS)
        password = None if is_signed else self._password
        if password and not hmac.compare_digest(_given_password(headers), password.encode()):
            return JSONResponse({"detail": "SALV_PASSWORD is needed."}, 401, {"WWW-Authenticate": 'Basic realm="SALV"'})
        # Browsers send this with every POST, and servers don't. Any web page could otherwise reach loopback.
        if "origin" in headers and (is_hosts or not _is_own_page(headers)):
            return JSONResponse({"detail": "SALV takes no requests from other web pages."}, 403)
        # A site can point its own name at loopback, and would then count as SALV's own page.
        if not (self._password or is_hosts or _names_this_machine(headers.get("host", ""))):
            return JSONResponse({"detail": "Open this page as localhost, or set SALV_PASSWORD."}, 403)
        if "transfer-encoding" in headers:
            return JSONResponse({"detail": "A request must state its Content-Length."}, 411)
        limit = MAX_REQUEST_BYTES if is_hosts and not is_signed else MAX_SMALL_BYTES
        if int(headers.get("content-length", 0)) > limit:
            return JSONResponse({"detail": f"This request may hold {limit // 2**20} MiB at most."}, 413)
        return None


def _is_own_page(headers: Headers) -> bool:
    """Behind a proxy that rewrites the host, only the browser knows. Over plain HTTP it may not say."""
    if "sec-fetch-site" in headers:
        return headers["sec-fetch-site"] == "same-origin"
    return headers["origin"].partition("://")[2] == headers.get("host")


def _names_this_machine(host: str) -> bool:
    try:
        name = urlsplit(f"//{host}").hostname or ""
        return name == "localhost" or ipaddress.ip_address(name).is_loopback
    except ValueError:
        return False


def _given_password(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
