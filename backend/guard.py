"""Refusing requests before their bodies are read."""

import base64
import hmac

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

# "Retrieve Predictions" on 100,000 tasks, each with its earlier predictions, stays below this.
MAX_REQUEST_BYTES = 512 * 2**20
# An event takes a few kilobytes, and anyone can send one.
MAX_EVENT_BYTES = 2**20


class Guard:
    """With a password, everything but `/health` needs it, by HTTP basic authentication under any user name.

    CVAT's webhooks can't send one. They go to the paths that start with `signed`, whose routes check a signature.
    """

    def __init__(self, app: ASGIApp, password: str | None, signed: str) -> None:
        self._signed = signed
        self._app = app
        self._password = password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        guarded = scope["type"] == "http" and (scope["method"], scope["path"]) != ("GET", "/health")
        refusal = self._refusal(Headers(scope=scope), scope["path"].startswith(self._signed)) if guarded else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers, is_signed: bool) -> JSONResponse | None:
        password, limit = (None, MAX_EVENT_BYTES) if is_signed else (self._password, MAX_REQUEST_BYTES)
        if password and not hmac.compare_digest(_given_password(headers), password.encode()):
            return JSONResponse({"detail": "SALV_PASSWORD is needed."}, 401, {"WWW-Authenticate": 'Basic realm="SALV"'})
        # Browsers send this with every POST, and servers don't. Any web page could otherwise reach loopback.
        if "origin" in headers:
            return JSONResponse({"detail": "SALV takes no requests from web pages."}, 403)
        if "transfer-encoding" in headers:
            return JSONResponse({"detail": "A request must state its Content-Length."}, 411)
        if int(headers.get("content-length", 0)) > limit:
            return JSONResponse({"detail": f"A request may hold {limit // 2**20} MiB at most."}, 413)
        return None


def _given_password(headers: Headers) -> bytes:
    scheme, _, credentials = headers.get("authorization", "").partition(" ")
    try:
        return base64.b64decode(credentials).partition(b":")[2] if scheme.lower() == "basic" else b""
    except ValueError:
        return b""
