"""HTTP on loopback for the fake CVAT."""

import json
import threading
from contextlib import contextmanager
from email.parser import BytesParser
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit


def _parse(content_type, content):
    if not content_type.startswith("multipart"):
        return json.loads(content or "null")
    parts = BytesParser().parsebytes(f"Content-Type: {content_type}\r\n\r\n".encode() + content).get_payload()
    return {
        ("file", part.get_filename())
        if part.get_filename()
        else part.get_param("name", header="content-disposition"): (part.get_payload(decode=True))
        for part in parts
    }


@contextmanager
def serving(fake):
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self):
            address = urlsplit(self.path)
            body = _parse(
                self.headers.get("Content-Type", ""), self.rfile.read(int(self.headers["Content-Length"] or 0))
            )
            query = dict(parse_qsl(address.query))
            status, reply = fake.answer(self.command, address.path[5:], query, body, self.headers["Authorization"])
            content = reply if isinstance(reply, bytes) else b"" if reply is None else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_PATCH = do_PUT = do_DELETE = do_GET  # noqa: N815

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
