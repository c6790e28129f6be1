import contextlib
import functools
import hashlib
import http.client
import io
import os
import resource
import shutil
import socket
import ssl
import subprocess
import sys
import zipfile

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from builder import files
from builder.index.serving.responses import HTML, JSON, negotiate
from tests.support import tools
from tests.support.packages import sdist, wheel
from tests.support.published import damage, publish
from tests.support.running import CACHE, PROJECT, eventually, free_port, listening, on_board


@pytest.fixture
def url(services, builder):
    package = wheel("my-app", requires=["helper"], metadata="Requires-Python: >=3.9\n")
    publish(services, package, apt=("libffi8",))
    return builder.serve("serve", "--list-upstream")


@pytest.mark.parametrize(
    ("accept", "kind"),
    [
        ("", "text/html"),
        ("*/*", "text/html"),
        (f"{JSON}, {HTML}; q=0.1, text/html; q=0.01", JSON),
        (f"{JSON};q=0.2, text/html;q=0.9", "text/html"),
        ("application/vnd.pypi.simple.latest+json", JSON),
        (f"{JSON};q=0, {HTML}", HTML),
        ("image/png", None),
    ],
)
def test_negotiation(accept, kind):
    assert negotiate(accept) == kind


def test_the_simple_api(url):
    reply = httpx.get(f"{url}trixie/simple/My.App", headers={"Accept": JSON}, follow_redirects=True)
    assert (reply.headers["Content-Type"], reply.headers["Vary"]) == (JSON, "Accept")
    page = reply.json()
    (file,) = page["files"]
    assert (page["meta"]["api-version"], page["versions"], file["requires-python"]) == (
        "1.1",
        ["1.0"],
        ">=3.9",
    )
    assert "dist-info-metadata" not in file
    again = {"Accept": JSON, "If-None-Match": reply.headers["ETag"]}
    assert httpx.get(reply.url, headers=again).status_code == 304
    assert (
        'data-requires-python="&gt;=3.9"'
        in httpx.get(reply.url, headers=again | {"Accept": "text/html"}).text
    )

    address = reply.url.join(file["url"])
    whole = httpx.get(address)
    assert hashlib.sha256(whole.content).hexdigest() == file["hashes"]["sha256"]
    assert httpx.get(address, headers={"Range": "bytes=-10"}).content == whole.content[-10:]
    assert httpx.get(address, headers={"If-None-Match": whole.headers["ETag"]}).status_code == 304
    inside = zipfile.ZipFile(io.BytesIO(whole.content)).read("my_app-1.0.dist-info/METADATA")
    assert httpx.get(f"{address}.metadata").content == inside
    assert httpx.get(f"{url}trixie/simple/", headers={"Accept": JSON}).json()["projects"] == [
        {"name": "my-app"}
    ]
    assert httpx.get(f"{url}trixie/simple/nothing/").status_code == 404


def test_health_metrics_and_project_json(url):
    assert httpx.get(f"{url}health").json()["status"] == "ok"
    metrics = {m.name: m for m in text_string_to_metric_families(httpx.get(f"{url}metrics").text)}
    assert metrics["builder_wheels"].samples[0].value == 1
    (file,) = httpx.get(f"{url}project/My_App/json").json()["releases"]["1.0"]["files"].values()
    assert (file["builder_abi"], file["apt_dependencies"]) == ("cp313", ["libffi8"])
    assert httpx.put(f"{url}worker/attempts/x/files/wheel").status_code == 404


def test_no_route_reads_outside_the_index(url, builder):
    files.write(builder.data / "simple/index.html", "SQLite, or any other secret")
    (builder.data / "index/leak").symlink_to(builder.data / "builder.db")
    for path in (
        "/../builder.db",
        "/%2e%2e/builder.db",
        "/../simple/",
        "/%2e%2e/simple/",
        "/trixie/simple/..%2f..%2f..%2fbuilder.db",
        f"/{builder.data}/builder.db",
        "/project/%2e%2e/json",
        "/leak",
        "/logs/%00",
        "/" + "a" * 5000,
    ):
        connection = http.client.HTTPConnection("127.0.0.1", httpx.URL(url).port)
        connection.request("GET", path)
        reply = connection.getresponse()
        assert reply.status in (400, 404), path
        assert b"SQLite" not in reply.read()


@pytest.mark.slow
def test_installers_resolve_with_ours_as_the_only_index(url, index, builder, tmp_path):
    index.add(wheel("helper"))
    index.add(wheel("my-app", "0.5"))
    simple, run = f"{url}trixie/simple/", functools.partial(tools.run, cwd=tmp_path)
    assert "helper-1.0 my-app-1.0" in run("pip", "install", "--dry-run", "-i", simple, "my-app")
    compiled = run("uv", "pip", "compile", "-", "--index-url", simple, input="my-app")
    assert "my-app==1.0" in compiled and "helper==1.0" in compiled
    assert "my-app==0.5" in run(
        "uv", "pip", "compile", "-", "--index-url", simple, input="my-app<1"
    )
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "x"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["my-app"]\n'
        f'[[tool.poetry.source]]\nname = "ours"\nurl = "{simple}"\n'
    )
    run("poetry", "lock")
    assert "my_app-1.0-py3-none-any.whl" in (tmp_path / "poetry.lock").read_text()

    builder.configure(cache_dir=str(CACHE))
    pip, image, mounts = builder.board_with_pip("trixie")
    script = f"{pip} install --no-compile --target /tmp/x -i {simple} my-app"
    assert "helper-1.0 my-app-1.0" in on_board(image, script, mounts, network="host")


def test_the_shipped_nginx_example(services, builder, certificate, tmp_path):
    publish(services, "a")
    publish(services, "ours", source=sdist("ours"), private=True)
    services.site.refresh_overview()
    port = free_port()
    hashed = subprocess.check_output(["openssl", "passwd", "-apr1", "secret"], text=True)
    (tmp_path / "passwords").write_text(f"pi:{hashed}")
    site = (PROJECT / "deploy/nginx.conf").read_text()
    for old, new in {
        "listen 443": f"listen 127.0.0.1:{port}",
        "/var/lib/builder": builder.data,
        "/etc/builder/cert.pem": certificate[0],
        "/etc/builder/key.pem": certificate[1],
        "/etc/builder/passwords": tmp_path / "passwords",
    }.items():
        assert old in site
        site = site.replace(old, str(new))
    temporary = "".join(
        f"{kind}_temp_path {tmp_path};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (tmp_path / "nginx.conf").write_text(
        f"daemon off; master_process off; pid {tmp_path}/pid; events {{}} http {{ access_log off; {temporary} {site} }}"
    )
    nginx = shutil.which("nginx") or "/usr/sbin/nginx"
    builder.processes.append(
        subprocess.Popen([nginx, "-e", "stderr", "-c", tmp_path / "nginx.conf"])
    )
    eventually(lambda: listening(port), 30)
    client = httpx.Client(
        base_url=f"https://127.0.0.1:{port}",
        verify=ssl.create_default_context(cafile=certificate[0]),
    )
    for path, status in (("/", 404), ("/private/", 401), ("/x/../private/", 401)):
        assert client.get(f"{path}trixie/simple/ours/").status_code == status
    assert client.get("/private/project/ours/json/").status_code == 401
    assert client.get("/trixie/simple/a/", headers={"Accept": JSON}).headers["Content-Type"] == JSON
    assert client.get("/project/a/json/").json()["package"] == "a"
    assert "Recent builds" in client.get("/").text
    client.auth = ("pi", "secret")
    page = client.get("/private/trixie/simple/ours/", headers={"Accept": JSON})
    assert (page.headers["Content-Type"], page.json()["name"]) == (JSON, "ours")
    assert "ours" in client.get("/private/").text
    command = [
        sys.executable,
        "-m",
        "pip",
        "--isolated",
        "download",
        "--cert",
        certificate[0],
        "-d",
        tmp_path / "got",
    ]
    env = {"PATH": "/usr/bin"}
    subprocess.run(
        [*command, "-i", f"https://pi:secret@127.0.0.1:{port}/private/trixie/simple/", "ours"],
        check=True,
        env=env,
    )
    assert (tmp_path / "got/ours-1.0-py3-none-any.whl").exists()


def test_a_damaged_wheel_is_not_served(url, services, builder):
    (stored,) = services.store.wheels.of_project("my-app")
    address = f"{url}trixie/simple/my-app/{stored.filename}"
    sound = httpx.get(address).content
    files.write(builder.data / "index/trixie/simple/my-app" / stored.filename, "swapped")
    assert httpx.get(address).content == sound
    damage(stored.path)
    assert httpx.get(address).status_code == 503
    assert f"{stored.path} is damaged" in builder.output


def test_the_addresses_that_are_shown_have_wheels(services, builder):
    publish(services, "a")
    builder.configure(targets=["bookworm"], public_url="https://wheels.example.org/arm")
    url = builder.serve("serve")
    eventually(lambda: "for pip" in builder.output)
    simple = "https://wheels.example.org/arm/trixie/simple/"
    assert simple in builder.output and "bookworm" not in builder.output
    # A command that does not know the address must not take it off the pages.
    builder("yank", "a", "--config", os.devnull, env={"BUILDER_DATA_DIR": str(builder.data)})
    builder("unyank", "a", "--config", os.devnull, env={"BUILDER_DATA_DIR": str(builder.data)})
    assert f"--extra-index-url {simple} a==1.0" in httpx.get(f"{url}project/a/").text
    home = httpx.get(url).text
    assert simple in home and "reproducible" not in home  # none has been verified


@pytest.mark.long
def test_half_sent_requests_are_timed_out_and_the_server_keeps_answering(builder):
    limited = (
        "import resource, sys, builder.cli, builder.index.serving.listener as listener;"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024));"
        "listener.REQUEST_SECONDS = 2; sys.exit(builder.cli.main())"
    )
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most, 4096), most))
    port = free_port()
    builder.start("serve", "--port", port, program=("-c", limited))
    eventually(lambda: listening(port))
    with contextlib.ExitStack() as stack:
        for _ in range(1050):
            last = stack.enter_context(socket.create_connection(("127.0.0.1", port), 30))
            last.sendall(b"GET /health HTTP/1.1\r\nHost: x\r\n")
        assert httpx.get(f"http://127.0.0.1:{port}/health", timeout=30).status_code == 200
        assert last.recv(1) == b""
