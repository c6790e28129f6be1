"""Has cargo write each Cargo.lock of an sdist, from the entries of the index that are in /index.

It reports the crates that /index lacks, and the files that it could write.
"""

from __future__ import annotations

import os
import subprocess
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from images import wire
from images.shims import install as shims
from images.support import source_tree, vendored_crates

missing: set[str] = set()


class Index(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self) -> None:
        name, body = os.path.basename(self.path), b""
        if name == "config.json":
            body = b'{"dl": "http://127.0.0.1/"}'
        elif os.path.exists(f"/index/{name}"):
            with open(f"/index/{name}", "rb") as file:
                body = file.read()
        else:
            missing.add(name)
        self.send_response(200 if body else 404)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def outermost_crates() -> Iterator[str]:
    for folder, below, names in os.walk("."):
        below.sort()
        if "Cargo.toml" in names:
            below.clear()
            yield folder


def main(args: wire.TreeArgs) -> None:
    source_tree.make_tree(args)
    if args["cross_rust"]:
        shims.install_cross_rust(args["cross_rust"])
    server = ThreadingHTTPServer(("127.0.0.1", 0), Index)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    vendored_crates.configure("crates-io", replace_with="dated")
    vendored_crates.configure("dated", registry=f"sparse+http://127.0.0.1:{server.server_port}/")
    # Choose versions that this Rust can compile.
    os.environ["CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS"] = "fallback"
    os.environ["CARGO_NET_RETRY"] = "0"
    for folder in outermost_crates():
        path = os.path.normpath(f"{folder}/Cargo.lock")
        if not os.path.exists(path):  # a patch may have added it
            done = subprocess.run(["cargo", "generate-lockfile"], cwd=folder, capture_output=True)
            if not missing:  # until then, its complaints are only about /index
                wire.say(done.stderr.decode(errors="replace"))
        if os.path.exists(path):
            with open(path) as file:
                wire.send("CargoLock", path=path, text=file.read())
    for name in missing:
        wire.send("MissingCrate", name=name)
