"""Fetching a file from a URL that a task names, without becoming a way into the private network."""

import ipaddress
import socket
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import IO

import httpx

from salv.backend.remote import remedy_for
from salv.core.errors import SalvError

_MOST_REDIRECTS = 5
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address)
    # These forms of IPv6 carry an IPv4 address, and reach it.
    if isinstance(ip, ipaddress.IPv6Address):
        ip = ip.ipv4_mapped or ip.sixtofour or (ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else ip)
    return ip.is_global and not ip.is_multicast


def without_secrets(url: httpx.URL) -> str:
    """A URL's password, and a presigned URL's query, stay out of messages."""
    return str(url.copy_with(userinfo=b"", query=None, fragment=None))


@dataclass(frozen=True)
class Sink:
    """Where a download goes, and how large and slow it may be."""

    file: IO[bytes]
    most_bytes: int
    most_seconds: float

    def fill(self, reply: httpx.Response, name: str) -> None:
        deadline = time.monotonic() + self.most_seconds
        refusal = SalvError(
            f"{name} is past SALV's limit of {self.most_bytes // 2**20:,} MiB or {self.most_seconds:g} s."
        )
        if int(reply.headers.get("content-length", 0)) > self.most_bytes:
            raise refusal
        for chunk in reply.iter_bytes():
            if self.file.tell() + len(chunk) > self.most_bytes or time.monotonic() > deadline:
                raise refusal
            self.file.write(chunk)


class Downloader:
    """`allowed_hosts` are names or addresses, each with an optional port, that may be private."""

    def __init__(self, allowed_hosts: Iterable[str]) -> None:
        self._allowed = {host.strip().lower() for host in allowed_hosts}
        self._client = httpx.Client(timeout=httpx.Timeout(20, connect=5), headers={"User-Agent": "SALV"})

    def get(self, url: httpx.URL, sink: Sink) -> None:
        for _ in range(_MOST_REDIRECTS + 1):
            name = without_secrets(url)
            try:
                reply = self._send(url)
                try:
                    if reply.has_redirect_location:
                        url = url.join(reply.headers["location"])
                        continue
                    if not reply.is_success:
                        raise SalvError(f"{name} answers with status {reply.status_code}.")
                    return sink.fill(reply, name)
                finally:
                    reply.close()
            except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
                raise SalvError(f"{name} can't be fetched: {error} {remedy_for(error)}".strip()) from error
        raise SalvError(f"{name} redirects more than {_MOST_REDIRECTS} times.")

    def _send(self, url: httpx.URL) -> httpx.Response:
        if url.scheme not in ("http", "https"):
            raise SalvError(f"{without_secrets(url)} is not an http or https address.")
        port = url.port or (443 if url.scheme == "https" else 80)
        netloc, host = url.netloc.decode(), url.raw_host.decode()
        if self._allowed & {host, netloc, f"{host}:{port}"}:
            return self._client.send(self._client.build_request("GET", url), stream=True)
        addresses = [str(found[4][0]) for found in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)]
        if not all(map(is_public, addresses)):
            raise SalvError(
                f"{without_secrets(url)} is on a private address. To let SALV fetch from it, "
                f"add {netloc} to SALV_ALLOWED_HOSTS."
            )
        # Connect to the address that was checked: the name might resolve to another the second time.
        request = self._client.build_request(
            "GET", url.copy_with(host=addresses[0]), headers={"Host": netloc}, extensions={"sni_hostname": host}
        )
        # Cookies are kept by address, which unrelated sites may share.
        request.headers.pop("Cookie", None)
        return self._client.send(request, stream=True)
