"""A web server on loopback that counts what it sends and can spoil it. It needs only Python.

It serves a folder, or stands before an S3 server as a proxy.
"""

import email.utils
import hashlib
import http.client
import os
import re
import ssl
import subprocess
import threading
import urllib.parse
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def forget_other_hosts(home: Path) -> None:
    """Takes from this process's environment every proxy, key and stored secret."""
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith(("AWS_", "DUCKDB_S3_", "HF_")):
            del os.environ[name]
    os.environ["HOME"] = str(home)


def run_kiln(target: str, *arguments: str, **variables: str) -> str:
    """What `kiln sql` prints as CSV. The variable KILN names the program."""
    program = os.environ.get("KILN") or Path(__file__).parents[2] / "build/release/bin/kiln"
    done = subprocess.run(
        [program, "sql", "--target", target, "--format", "csv", *arguments],
        env=os.environ | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]  # By names in lower case, as a reply's are.
    body: bytes


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    hangs_up: bool = False  # After the body, whatever length the headers promise.
    stalls: bool = False  # There, until the client gives up.


Origin = Callable[[Request], Reply]
Fault = Callable[[Request, Reply], Reply]


def folder_origin(folder: Path, etags: bool = True, ranges: bool = True) -> Origin:
    def answer(request: Request) -> Reply:
        file = folder / urllib.parse.unquote(request.path[1:].partition("?")[0])
        if not file.is_file():
            return Reply(404, {"content-length": "0"})
        data = file.read_bytes()
        reply = Reply(
            200, {"last-modified": email.utils.formatdate(file.stat().st_mtime, usegmt=True)}, data
        )
        if etags:
            reply.headers["etag"] = f'"{hashlib.md5(data).hexdigest()}"'
        if ranges and (asked := re.match(r"bytes=(\d+)-(\d+)", request.headers.get("range", ""))):
            first, last = int(asked[1]), min(int(asked[2]), len(data) - 1)
            if first > last:
                return Reply(416, {"content-length": "0"})
            reply.status, reply.body = 206, data[first : last + 1]
            reply.headers["content-range"] = f"bytes {first}-{last}/{len(data)}"
        reply.headers["content-length"] = str(len(reply.body))
        return reply

    return answer


def port_origin(port: int) -> Origin:
    def answer(request: Request) -> Reply:
        server = http.client.HTTPConnection("127.0.0.1", port)
        try:
            server.request(request.method, request.path, request.body or None, request.headers)
            sent = server.getresponse()
            reply = Reply(sent.status, {k.lower(): v for k, v in sent.getheaders()}, sent.read())
        finally:
            server.close()
        reply.headers.pop("transfer-encoding", None)
        reply.headers.setdefault("content-length", str(len(reply.body)))
        return reply

    return answer


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Front"

    def answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, body)
        reply = self.server.origin(request)
        if fault := self.server.fault:
            reply = fault(request, reply)
        body = b"" if request.method == "HEAD" else reply.body
        self.server.log.append((request, len(body)))
        self.send_response_only(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
        if reply.stalls:
            self.rfile.read()
        self.close_connection = reply.hangs_up or reply.stalls

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer


class Front(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, origin: Origin, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.origin = origin
        self.fault: Fault | None = None
        self.log: list[tuple[Request, int]] = []
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, request: object, client_address: object) -> None:
        """A client may hang up at any time."""

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def take_bytes(self) -> int:
        """The bytes of files that it has sent since the last call, which leaves out listings."""
        log, self.log = self.log, []
        return sum(size for request, size in log if "list-type=" not in request.path)
