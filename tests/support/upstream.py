"""A package index on loopback, which can be told to misbehave."""

import hashlib
import html
import json
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from packaging.utils import canonicalize_name

from builder.upstream.package_index import default_index

JSON = "application/vnd.pypi.simple.v1+json"
NOTICE = b"""<html><head><title>Sign in</title></head><body><p>We will be back soon.</p>
<form action="/login"><input name="user"></form><a href="/help">help</a></body></html>"""


class Server:
    """Answers with `self.answer(handler) -> (status, headers, body)`, or None if that has replied."""

    def __init__(self, context=None):
        owner = self
        self.requests = []

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def do_GET(self):
                owner.requests.append((self.path, self.headers))
                if answer := owner.answer(self):
                    self.reply(*answer)

            do_HEAD = do_POST = do_GET

            def reply(self, status, headers, body, length=None):
                self.send_response(status)
                for key, value in {**headers, "Content-Length": length or len(body)}.items():
                    self.send_header(key, str(value))
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else body)

            def log_message(self, *_):
                pass

        self.http = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.http.handle_error = lambda *_: None  # clients hang up on purpose
        if context:
            self.http.socket = context.wrap_socket(self.http.socket, server_side=True)
        self.root = f"http{'s' if context else ''}://127.0.0.1:{self.http.server_port}/"
        threading.Thread(target=self.http.serve_forever, args=[0.02], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.http.shutdown()
        self.http.server_close()

    def paths(self):
        return [path for path, _ in self.requests]


class Index(Server):
    def __init__(self, context=None):
        super().__init__(context)
        self.url = self.root + "simple/"
        self.projects, self.files, self.serials, self.history = {}, {}, {}, {}
        self.serial = 100
        self.feed = None  # a list of (name, version) once there is one
        self.frozen_root = None
        self.html = False
        self.quarantined = set()
        self.redirect_unknown_to = None
        self.borrowed = {"setuptools", "wheel", "pip"}  # redirected to the real index
        self.fault = lambda path: (
            None
        )  # 429, 500, "cut", "stale", "hang", "drip", "corrupt" or "notice"

    def add(self, package, uploaded=None, **fields):
        filename, data = package
        name = canonicalize_name(filename.split("-")[0])
        self.touch(name)
        self.files[filename] = data
        entry = {
            "filename": filename,
            "url": f"../../files/{filename}",
            "hashes": {"sha256": hashlib.sha256(data).hexdigest()},
            "size": len(data),
            "upload-time": uploaded or datetime.now(UTC).isoformat(),
        }
        self.projects[name] = [
            *self.projects.get(name, []),
            entry | {k.replace("_", "-"): v for k, v in fields.items()},
        ]

    def change(self, name, version, **fields):
        """With no fields, the release vanishes."""
        self.touch(name)
        listed = [
            (f"-{version}." in f["filename"] or f"-{version}-" in f["filename"], f)
            for f in self.projects[name]
        ]
        self.projects[name] = [f | fields if hit else f for hit, f in listed if fields or not hit]

    def touch(self, name):
        self.history[name] = self.serials.get(name, 0), self.projects.get(name, [])
        self.serial += 1
        self.serials[name] = self.serial

    def root_page(self):
        listed = [
            {"name": name, "_last-serial": self.serials[name]} for name in list(self.projects)
        ]
        return json.dumps({"meta": {"api-version": "1.1"}, "projects": listed}).encode()

    def page(self, name, stale):
        serial, files = self.history[name] if stale else (self.serials[name], self.projects[name])
        if not self.html:
            meta = {"api-version": "1.1", "_last-serial": serial}
            if name in self.quarantined:
                status = {"status": "quarantined"}
                return json.dumps({"meta": meta, "project-status": status, "files": []}).encode()
            return json.dumps({"meta": meta, "name": name, "files": files}).encode()
        links = "".join(
            f'<a href="{f["url"]}#sha256={f["hashes"]["sha256"]}" '
            f'data-requires-python="{html.escape(f.get("requires-python", ""))}"'
            f"{' data-yanked' if f.get('yanked') else ''}>{f['filename']}</a>"
            for f in files
        )
        return f"<html><body>{links}</body></html>".encode()

    def answer(self, handler):
        path = "/" + handler.path.split("/", 3)[3] if "://" in handler.path else handler.path
        fault, name = self.fault(path), path.strip("/").rpartition("/")[2]
        headers = {"Content-Type": "text/html" if self.html else JSON}
        if isinstance(fault, int):
            return fault, {"Retry-After": 1} if fault == 429 else {}, b"no"
        if fault == "notice":
            return 200, {"Content-Type": "text/html"}, NOTICE
        if path == "/simple/":
            body = self.frozen_root or self.root_page()
        elif path == "/rss/updates.xml" and self.feed is not None:
            items = "".join(f"<item><title>{n} {v}</title></item>" for n, v in self.feed)
            body = f"<rss><channel>{items}</channel></rss>".encode()
        elif path.startswith("/simple/") and name in self.projects:
            body = self.page(name, fault == "stale")
        elif path.startswith("/simple/") and name in self.borrowed:
            return 302, {"Location": f"{default_index()}{name}/"}, b""
        elif path.startswith("/simple/") and self.redirect_unknown_to:
            return 302, {"Location": f"{self.redirect_unknown_to}{name}/"}, b""
        elif path.startswith("/files/") and name in self.files:
            body, headers = self.files[name] + b"x" * (fault == "corrupt"), {}
        else:
            return 404, {}, b""
        headers["ETag"] = f'"{hashlib.sha1(body).hexdigest()}"'
        if handler.headers["If-None-Match"] == headers["ETag"]:
            return 304, headers, b""
        if fault not in ("cut", "hang", "drip"):
            return 200, headers, body
        handler.close_connection = True
        handler.reply(200, headers, body[: len(body) // 2], len(body) + 100)
        for _ in range(0 if fault == "cut" else 50):
            time.sleep(0.1)
            handler.wfile.write(b" " * (fault == "drip"))
        return None
