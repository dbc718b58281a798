"""A stand-in for the Hugging Face hub and its CDN, on two ports of the loopback.

As the hub does, it redirects a small file within the site and a large one to the CDN, and names
its errors in X-Error-Code. As a `mirror` it serves every file itself, and its errors are bare.
"""

import hashlib
import json
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

Files = dict[str, bytes]
REPOSITORY = "acme/tiny"


@dataclass
class Request:
    method: str
    path: str
    headers: dict[str, str]
    at_cdn: bool

    def downloads(self, name: str) -> bool:
        return self.method == "GET" and self.path.endswith(f"/{name}")


@dataclass
class Reply:
    status: int
    headers: dict[str, str] = field(default_factory=dict)
    body: bytes = b""
    cut_at: int | None = None  # the connection closes after this many bytes of the body
    held: threading.Event | None = None  # the second half of the body waits for this


def is_large(name: str) -> bool:
    return name.endswith((".safetensors", ".bin", ".gguf", ".onnx"))


def etag_of(name: str, contents: bytes) -> str:
    if is_large(name):
        return hashlib.sha256(contents).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(contents) + contents).hexdigest()


def ranged(request: Request, contents: bytes, headers: dict[str, str]) -> Reply:
    if "Range" not in request.headers:
        return Reply(200, headers, contents)
    first = int(request.headers["Range"].removeprefix("bytes=").split("-")[0])
    if first >= len(contents):
        return Reply(416)
    span = f"bytes {first}-{len(contents) - 1}/{len(contents)}"
    return Reply(206, headers | {"Content-Range": span}, contents[first:])


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "Port"

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        reply = self.server.answer(
            Request(self.command, path, dict(self.headers), self.server.is_cdn)
        )
        self.send_response(reply.status)
        for name, value in ({"Content-Length": str(len(reply.body))} | reply.headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        body = reply.body[: reply.cut_at]
        self.wfile.write(body[: len(body) // 2])
        if reply.held:
            reply.held.wait()
        self.wfile.write(body[len(body) // 2 :])
        self.close_connection = reply.cut_at is not None

    do_HEAD = do_GET

    def handle(self) -> None:
        with suppress(OSError):  # the program may be stopped at any time
            super().handle()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


class Port(ThreadingHTTPServer):
    def __init__(
        self,
        answer: Callable[[Request], Reply],
        is_cdn: bool = False,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.is_cdn = answer, is_cdn
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Hub:
    """Holds one repository. `tamper` may change any reply before it is sent."""

    def __init__(self, files: Files, tls: ssl.SSLContext | None = None) -> None:
        self.commits: dict[str, Files] = {}
        self.refs: dict[str, str] = {}
        self.requests: list[Request] = []
        self.mirror = False
        self.lists = True
        self.token: str | None = None  # that the repository is gated behind
        self.tamper: Callable[[Request, Reply], Reply] = lambda _, reply: reply
        self.push(files)
        self.url = Port(self.answer, tls=tls).url
        self.cdn_url = Port(self.answer, is_cdn=True, tls=tls).url

    def push(self, files: Files, ref: str = "main") -> str:
        commit = hashlib.sha1(b"%d" % len(self.commits)).hexdigest()
        self.commits[commit], self.refs[ref] = files, commit
        return commit

    def tamper_with(self, name: str, *changes: Callable[[Reply], Reply]) -> None:
        """Changes the next downloads of a file, one change for each."""
        waiting = list(changes)
        self.tamper = lambda request, reply: (
            waiting.pop(0)(reply)
            if waiting and request.downloads(name) and reply.status < 300
            else reply
        )

    def hold(self, name: str) -> threading.Event:
        """The next download of the file stops halfway, until the event is set."""
        event = threading.Event()
        self.tamper_with(name, lambda reply: replace(reply, held=event))
        return event

    def downloads(self) -> list[Request]:
        """The requests that a file's contents answered, or would have."""
        return [
            r
            for r in self.requests
            if r.method == "GET"
            and (r.at_cdn or ("/resolve/" if self.mirror else "/resolve-cache/") in r.path)
        ]

    def downloaded(self) -> list[str]:
        return sorted(request.path.rsplit("/", 1)[1] for request in self.downloads())

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        return self.tamper(request, self.route(request))

    def refuse(self, status: int, code: str, **headers: str) -> Reply:
        return Reply(404) if self.mirror else Reply(status, {"X-Error-Code": code} | headers)

    def route(self, request: Request) -> Reply:
        parts = [unquote(part) for part in request.path.split("/")[1:]]
        if request.at_cdn:  # its ETag only looks like a checksum
            return ranged(request, self.commits[parts[0]][parts[1]], {"ETag": f'"{"e" * 64}"'})
        if request.headers.get("Authorization") == "Bearer hf_expired":
            return Reply(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
        if "/acme/renamed/" in request.path:
            return Reply(307, {"Location": request.path.replace("acme/renamed", REPOSITORY)})
        match parts:
            case ["api", "models", "acme", "tiny", "revision" | "tree", *_] if not self.lists:
                return Reply(404)
            case ["api", "models", "acme", "tiny", "revision" | "tree" as form, revision]:
                return self.list_files(form, self.refs.get(revision, revision))
            case ["api", "models", "acme", "tiny"]:
                return self.list_files("revision", self.refs["main"])
            case ["api", "resolve-cache", commit, *path]:
                return self.serve(request, commit, "/".join(path))
            case ["acme", "tiny", "resolve", revision, *path]:
                return self.resolve(request, self.refs.get(revision, revision), "/".join(path))
        if parts[:4] == ["api", "models", "acme", "tiny"]:
            return self.refuse(404, "EntryNotFound")
        return Reply(
            404 if self.mirror else 401, {"X-Error-Message": "Invalid username or password."}
        )

    def list_files(self, form: str, commit: str) -> Reply:
        if commit not in self.commits:
            return self.refuse(404, "RevisionNotFound")
        files = self.commits[commit]
        siblings = [{"rfilename": name} for name in files]
        tree = [
            {"type": "file", "path": name, "size": len(contents), "oid": etag_of("", contents)}
            for name, contents in files.items()
        ]
        listing = (
            tree if form == "tree" else {"id": REPOSITORY, "sha": commit, "siblings": siblings}
        )
        return Reply(200, body=json.dumps(listing).encode())

    def serve(self, request: Request, commit: str, name: str) -> Reply:
        contents = self.commits[commit][name]
        return ranged(
            request, contents, {"X-Repo-Commit": commit, "ETag": f'"{etag_of(name, contents)}"'}
        )

    def resolve(self, request: Request, commit: str, name: str) -> Reply:
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            return self.refuse(403 if "Authorization" in request.headers else 401, "GatedRepo")
        if commit not in self.commits:
            return self.refuse(404, "RevisionNotFound")
        if name not in self.commits[commit]:
            return self.refuse(404, "EntryNotFound", **{"X-Repo-Commit": commit})
        if self.mirror:
            return self.serve(request, commit, name)
        contents = self.commits[commit][name]
        headers = {"X-Repo-Commit": commit, "X-Linked-Etag": f'"{etag_of(name, contents)}"'}
        if not is_large(name):
            headers["Location"] = f"/api/resolve-cache/{commit}/{name}?etag=1"
            return Reply(307, headers, b"Temporary Redirect")
        headers["Location"] = f"{self.cdn_url}/{commit}/{name}?signature=1"
        return Reply(302, headers | {"X-Linked-Size": str(len(contents))}, b"Found")
