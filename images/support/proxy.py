"""A web proxy on the sandbox's own loopback, which knows only the lock's sources.

A build downloads from it what it would from the internet. Any other address is logged.
"""

from __future__ import annotations

import os
import re
import shutil
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

from images import wire
from images.support.children import run
from images.wire import ROOT

PORT = 61080
FOLDER = f"{ROOT}/proxy"
AUTHORITY, KEY = f"{FOLDER}/authority.pem", f"{FOLDER}/key.pem"
TRUST = ("CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE")
signing = threading.Lock()


def openssl(*arguments: str, given: str = "") -> None:
    run("openssl", *arguments, input=given.encode(), capture_output=True)


def make_authority() -> None:
    os.makedirs(FOLDER)
    openssl("ecparam", "-genkey", "-name", "prime256v1", "-out", KEY)
    usage = ("-addext", "keyUsage=critical,keyCertSign")
    openssl("req", "-x509", "-key", KEY, "-subj", "/CN=sandbox", *usage, "-out", AUTHORITY)
    openssl("req", "-new", "-key", KEY, "-subj", "/CN=server", "-out", f"{FOLDER}/request")


def context_for(host: str) -> ssl.SSLContext:
    """Pose as a server, with a certificate that only this sandbox trusts."""
    certificate = f"{FOLDER}/{host.encode().hex()[:200]}.pem"
    kind = "IP" if re.fullmatch(r"[\d.]+|.*:.*", host) else "DNS"
    extensions = f"subjectAltName={kind}:{host.strip('[]')}\nauthorityKeyIdentifier=keyid\n"
    with signing:
        if not os.path.exists(certificate):
            signer = ("-CA", AUTHORITY, "-CAkey", KEY, "-CAcreateserial")
            request = ("-req", "-in", f"{FOLDER}/request", "-extfile", "/dev/stdin")
            openssl("x509", *request, *signer, "-out", certificate, given=extensions)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, KEY)
    return context


class Proxy(ThreadingHTTPServer):
    def __init__(self, sources: list[wire.SourceItem]) -> None:
        super().__init__(("127.0.0.1", PORT), Handler)
        self.files = {unquote(one["url"]): one["sha256"] for one in sources if one["url"]}


class Handler(BaseHTTPRequestHandler):
    server: Proxy
    origin = ""  # set inside a tunnel, where a request names only its path

    def do_CONNECT(self) -> None:
        context = context_for(self.path.rpartition(":")[0])
        self.send_response(200)
        self.end_headers()
        self.origin = "https://" + self.path.removesuffix(":443")
        with context.wrap_socket(self.connection, server_side=True) as tunnel:
            self.rfile, self.wfile = tunnel.makefile("rb"), tunnel.makefile("wb")
            self.handle_one_request()

    def do_GET(self) -> None:
        url = self.origin + self.path
        digest = self.server.files.get(unquote(url))
        if digest is None:
            repository, is_git, _ = url.partition("/info/refs?service=git-")
            wire.say(
                f"The sandbox has no network to {'clone' if is_git else 'download'} {repository}"
            )
            return self.send_error(404)
        with open(f"/sources/{digest}", "rb") as file:
            self.send_response(200)
            self.send_header("Content-Type", "application/octet-stream")
            self.send_header("Content-Length", str(os.fstat(file.fileno()).st_size))
            self.end_headers()
            if self.command == "GET":
                shutil.copyfileobj(file, self.wfile)

    do_HEAD = do_GET

    def log_message(self, *_: object) -> None:
        pass


def start(sources: list[wire.SourceItem]) -> None:
    """Serve from a new process, and point everything that this one starts at it."""
    make_authority()
    with Proxy(sources) as server:
        if os.fork() == 0:
            try:
                server.serve_forever()
            finally:
                os._exit(1)
    for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
        os.environ[name] = f"http://127.0.0.1:{PORT}"
    os.environ.update(dict.fromkeys(TRUST, AUTHORITY))
    os.environ["CMAKE_TLS_VERIFY"] = "0"  # no variable names its authority in every version
    with open(f"{ROOT}/home/.wgetrc", "w") as file:
        file.write(f"ca_certificate = {AUTHORITY}\n")
