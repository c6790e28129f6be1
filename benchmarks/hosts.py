"""Sets builder up on fresh Debian systems and other engines, and compares the wheels. Needs root.

Arguments name the cases to run.
"""

import contextlib
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.fresh_root import USER, FreshRoot
from tests.support.running import Builder

SUITES = ("bookworm", "trixie", "forky")
RELEASES = ("flexgen==0.1.2", "markupsafe==3.0.2")
BUILDER = "/builder/.venv/bin/builder"
APT_INSTALL = "DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends"
CONTAINERD_STORE = json.dumps({"features": {"containerd-snapshotter": True}})
PODMAN = {"DOCKER_HOST": "unix:///tmp/podman.sock", "XDG_RUNTIME_DIR": f"/home/{USER}"}


@contextlib.contextmanager
def fresh(suite):
    with (
        tempfile.TemporaryDirectory(dir="/var/tmp") as folder,
        contextlib.closing(FreshRoot(suite, Path(folder, "root"))) as root,
    ):
        yield root


def hashes(results):
    return {result["name"]: result["sha256"] for result in results}


def build_in(root, program=BUILDER, **variables):
    """Build as the user, into a new data directory."""
    script = f"BUILDER_DATA_DIR=$(mktemp -d -p ~) {program} build {' '.join(RELEASES)} --json"
    return hashes(json.loads(root.run(script, USER, **variables)))


def engine_and_emulator(doctor_says):
    return ", ".join(line.split(None, 2)[2] for line in doctor_says.splitlines()[:2])


def as_root(suite):
    with fresh(suite) as root:
        said = root.run(f"/builder/scripts/setup.sh && {BUILDER} doctor")
        print(f"ok      {suite}, set up as root: {engine_and_emulator(said)}", flush=True)


def as_user(suite):
    """Yield a title and the wheels' hashes for each way of building on that system."""
    with fresh(suite) as root:
        root.run(f"chown -R {USER} /builder")
        if suite == SUITES[-1]:
            root.run(f"mkdir /etc/docker && echo '{CONTAINERD_STORE}' >/etc/docker/daemon.json")
        root.run("/builder/scripts/quickstart.sh", USER)
        said = root.run(f"{BUILDER} doctor", USER)
        yield f"{suite}, with sudo: {engine_and_emulator(said)}", build_in(root)
        if suite == SUITES[-1]:
            yield from with_pipx(root)
            yield with_podman(root)


def with_pipx(root):
    root.run(f"{APT_INSTALL} pipx")
    root.run("/builder/.venv/bin/pip wheel --quiet --no-deps /builder", USER)
    for origin in ("./builder-*.whl", "git+file://localhost/builder"):  # pipx wants a host
        root.run(f"pipx install {origin}", USER)
        yield f"pipx install {origin}", build_in(root, "~/.local/bin/builder")
        root.run("pipx uninstall builder", USER)


def with_podman(root):
    root.run(f"{APT_INSTALL} podman uidmap")
    # crun, the default, refuses a machine that mounts both versions of cgroups.
    service = f"podman --runtime runc system service --time 0 {PODMAN['DOCKER_HOST']}"
    wait = "until [ -S /tmp/podman.sock ]; do sleep 1; done"
    root.run(f"setsid -f {service} >podman.log 2>&1; timeout 60 sh -c '{wait}'", USER, **PODMAN)
    return f"rootless {root.run('podman --version').strip()}", build_in(root, **PODMAN)


def main():
    if not shutil.which("slirp4netns"):
        subprocess.run(f"{APT_INSTALL} slirp4netns", shell=True, check=True)
    with tempfile.TemporaryDirectory() as folder:
        ours = hashes(Builder(Path(folder), targets=["trixie"]).build(*RELEASES).values())
    verdicts = []
    for suite in sys.argv[1:] or SUITES:
        as_root(suite)
        for title, theirs in as_user(suite):
            verdicts.append(theirs == ours)
            print("same   " if verdicts[-1] else "DIFFERS", title, flush=True)
    print(f"{sum(verdicts)} of {len(verdicts)} gave this machine's wheels")
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
