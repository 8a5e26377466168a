"""A Nuclio function that forwards CVAT's pictures to SALV. It needs only Python's own library."""

import base64
import json
import os
import urllib.error
import urllib.request
from typing import Any

_TIMEOUT_S = 110


def handler(context: Any, event: Any) -> Any:
    """CVAT names no project in its request, so each function serves one."""
    body = {"image": event.body["image"], "threshold": event.body.get("threshold")}
    login = base64.b64encode(f"salv:{os.environ.get('SALV_PASSWORD', '')}".encode()).decode()
    request = urllib.request.Request(
        f"{os.environ['SALV_URL']}/cvat/detect",
        json.dumps(body | json.loads(os.environ["SALV_TARGET"])).encode(),
        {"Content-Type": "application/json"},
    )
    request.add_unredirected_header("Authorization", f"Basic {login}")
    try:
        with urllib.request.urlopen(request, timeout=_TIMEOUT_S) as reply:
            status, answer = 200, reply.read()
    except urllib.error.HTTPError as error:
        status, answer = error.code, error.read()
    except OSError as error:
        status, answer = 502, json.dumps({"detail": f"SALV can't be reached: {error}"}).encode()
    return context.Response(body=answer.decode(), headers={}, content_type="application/json", status_code=status)
