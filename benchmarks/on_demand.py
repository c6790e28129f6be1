"""An index that builds on demand: under load, with real installers on real releases, and in Docker.

Arguments name the cases to run.
"""

import asyncio
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import docker
import httpx

from benchmarks.fresh_root import AUTHORITIES
from builder import files
from builder.pipeline.build_services import BuildServices
from builder.resolve import releases
from builder.upstream.mirrors import default_mirror
from tests.support.agents import agent
from tests.support.packages import sdist
from tests.support.running import PROJECT, Builder, eventually, free_port, on_board
from tests.support.upstream import Index

CLIENTS, UNKNOWN_NAMES = 200, 1000
BOARD = {"User-Agent": agent()}
APPLICATION = "OctoPrint==1.11.0"
OLD_C_RELEASE = "ujson==5.10.0"
BASE = "builder-base:trixie"


def page_milliseconds(address):
    with httpx.Client(headers=BOARD) as client:
        replies = (client.get(address).raise_for_status() for _ in range(300))
        return statistics.median(one.elapsed.total_seconds() for one in replies) * 1000


async def fetch_all(addresses, meanwhile, connections):
    options = {"timeout": 600, "limits": httpx.Limits(max_connections=connections)}
    async with httpx.AsyncClient(headers=BOARD, follow_redirects=True, **options) as client:
        replies = asyncio.gather(*map(client.get, addresses))
        result = await asyncio.to_thread(meanwhile)
        return await replies, result


def load(builder):
    """The build sleeps, so that the waiting clients are the only load."""
    with Index() as index:
        index.add(sdist("built"))
        index.add(sdist("slow", code="time.sleep(25)"))
        builder.configure(upstream_url=index.url)
        builder.build("built")
        url = builder.serve("run", "--on-demand")
        page, promise = f"{url}simple/built/", "cp313-cp313-manylinux_2_41_armv7l.whl"
        unknown = [f"{url}simple/n{n}/" for n in range(UNKNOWN_NAMES)]
        unknown += [f"{url}trixie/on-demand/n{n}/n{n}-1-{promise}" for n in range(UNKNOWN_NAMES)]
        replies, _ = asyncio.run(fetch_all(unknown, lambda: None, 20))
        assert {one.status_code for one in replies} == {
            404
        } and not builder.store.queue.everything()
        print(f"{UNKNOWN_NAMES} unknown names started nothing")

        def while_they_wait():
            eventually(lambda: builder.containers("build"))
            time.sleep(6)
            return page_milliseconds(page)

        idle, wanted = page_milliseconds(page), f"{url}trixie/on-demand/slow/slow-1.0-{promise}"
        replies, busy = asyncio.run(fetch_all([wanted] * CLIENTS, while_they_wait, CLIENTS))
    served, builds = (
        sum(one.content[:2] == b"PK" for one in replies),
        builder.store.builds.of_project("slow"),
    )
    print(f"{served} of {CLIENTS} clients got the wheel, from {len(builds)} build")
    print(f"a built project's page: {idle:.1f} ms idle, {busy:.1f} ms while they waited")
    assert (served, len(builds)) == (CLIENTS, 1) and busy <= 2 * idle


def pip_install(builder, url, target, spec, use):
    """Install with Debian's own pip, and only the manual's settings."""
    script = f"""! command -v gcc; python3 -m venv --without-pip /tmp/v
        pip="/tmp/v/bin/python $(echo /usr/share/python-wheels/pip-*.whl)/pip"
        $pip config -q set global.index-url {url}simple/; $pip config -q set global.timeout 3600
        $pip install --no-compile '{spec}'; . /tmp/v/bin/activate; {use}"""
    certificates = {"/etc/ssl/certs/ca-certificates.crt": "/etc/ssl/certs/ca-certificates.crt"}
    image, started = builder.image(target, "python3-pip-whl", "libstdc++6"), time.perf_counter()
    said = on_board(image, script, certificates, network="host").splitlines()[-1]
    print(
        f"{target}: pip took {time.perf_counter() - started:.0f} s for {spec}: {said}", flush=True
    )


def open_index(builder):
    del builder.values["targets"]
    builder.configure()
    return builder.serve("run", "--on-demand")


def targets(builder):
    url, use = open_index(builder), "python -c 'import spidev; print(spidev.__file__)'"
    for target in ("bookworm", "trixie", "trixie-arm64"):
        pip_install(builder, url, target, "spidev==3.6", use)


def application(builder):
    pip_install(builder, open_index(builder), "trixie", APPLICATION, "octoprint --version")
    print("built:", *(wheel.filename for wheel in builder.store.wheels.all()))


def uv(builder):
    with BuildServices(builder.settings) as services:
        listed = [
            one for one in services.index.project("uv").files if not one.version.is_prerelease
        ]
        newest = max(one.version for one in listed)
        wheel = releases.best_wheel(
            (f for f in listed if f.version == newest), services.targets.get("trixie")
        )
        with zipfile.ZipFile(services.index.download(wheel)) as archive:
            name = next(one for one in archive.namelist() if one.endswith("/scripts/uv"))
            (program := Path(archive.extract(name, builder.home))).chmod(0o755)
    script = f"""export UV_DEFAULT_INDEX={open_index(builder)}simple/ UV_HTTP_TIMEOUT=3600
        /uv venv -q /tmp/v; . /tmp/v/bin/activate; /uv pip install {OLD_C_RELEASE}
        python -c 'import ujson; print(ujson.dumps([ujson.__version__]))'"""
    image = builder.image("trixie", "libstdc++6")
    print(f"uv {newest}:", on_board(image, script, {"/uv": program}, network="host"))


def base_image():
    """Stands for debian:trixie-slim. It trusts this machine's authorities, as a proxy may need."""
    client = docker.from_env(timeout=1800)
    if not client.images.list(BASE):
        with tempfile.TemporaryDirectory() as folder:
            command = ["mmdebstrap", "--quiet", "--variant=apt", "--include=ca-certificates"]
            command.append(f"--customize-hook=sync-in /{AUTHORITIES} /{AUTHORITIES}")
            command.append('--customize-hook=chroot "$1" update-ca-certificates')
            subprocess.run([*command, "trixie", f"{folder}/root.tar", default_mirror()], check=True)
            variables = [
                f"ENV {name}=/etc/ssl/certs/ca-certificates.crt"
                for name in ("PIP_CERT", "SSL_CERT_FILE")
            ]
            client.api.import_image_from_file(
                f"{folder}/root.tar", *BASE.split(":"), changes=variables
            )
    return BASE


def compose(builder):
    port, home = free_port(), files.make_dirs(builder.home / "in-docker")
    variables = {"BUILDER_BASE": base_image(), "BUILDER_HOME": str(home)}
    variables["BUILDER_LISTEN"] = f"127.0.0.1:{port}"
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]

    def run(*arguments):
        subprocess.run([*program, *arguments], cwd=PROJECT, env=os.environ | variables, check=True)

    def is_up():
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    try:
        run("up", "--detach", "--build")
        eventually(is_up)
        use = "python -c 'import spidev; print(spidev.__file__)'"
        pip_install(builder, f"http://127.0.0.1:{port}/", "trixie", "spidev==3.6", use)
    finally:
        run("logs", "--tail=10")
        run("down")


def main():
    cases = {case.__name__: case for case in (load, targets, uv, application, compose)}
    for name in sys.argv[1:] or cases:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(Builder(Path(folder, "home"))) as builder,
        ):
            cases[name](builder)


if __name__ == "__main__":
    main()
