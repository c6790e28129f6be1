"""Large builds for ARM, beside the same `pip wheel` for this x86-64 host.

The host's build runs in a container of the same Debian release, with the same build requirements,
crates and job count. Downloading, making images and building requirements is left out of both
times. Wheels are kept between runs, so that numpy is built once for the others.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import docker

from benchmarks.cpu_profile import Profile
from builder import files
from builder.keys import key_of
from builder.pipeline.assembly import Pipeline
from builder.pipeline.build_services import BuildServices
from builder.resolve.releases import parse_spec
from builder.store.search import find_builds
from builder.upstream.mirrors import default_mirror
from tests.support.running import CACHE, Builder, record_of

TARGET = "trixie"
SPECS = (
    *("bcrypt==4.2.1", "pyrf24==0.3.0", "zeroconf==0.154.0", "pynacl==1.6.2", "uvloop==0.23.0"),
    *("gevent==26.9.0", "lxml==6.1.3", "numpy==2.3.2", "h5py==3.16.0", "simplejpeg==1.9.0"),
    *("pandas==3.1.1", "scipy==1.18.1"),
)
# Found by repairs otherwise, whose first attempts would be timed too.
APT = {"h5py": ["libhdf5-dev"], "lxml": ["libxslt1-dev", "zlib1g-dev"], "pynacl": ["libffi-dev"]}
HOST_PACKAGES = (
    *("build-essential", "cargo-web", "cmake", "gfortran", "libffi-dev", "libhdf5-dev"),
    *("libopenblas-dev", "libxml2-dev", "libxslt1-dev", "nasm", "ninja-build", "patchelf"),
    *("pkgconf", "python3-dev", "python3-venv", "rustc-web", "zlib1g-dev"),
)
KEPT = CACHE.with_name("builder-bench-host")
OUR_PHASES = ("build", "audit", "normalise", "import test")
PREPARE = """
python3 -m venv /env && pip install -q --no-index --no-deps /in/*.whl
mkdir ~/.cargo && tar -xf /in/sdist -C /src
for crate in $(find /in -name '*.crate'); do
    tar -xf $crate -C /vendor
    digest=$(sha256sum $crate | cut -c -64)
    echo "{\\"files\\": {}, \\"package\\": \\"$digest\\"}" >/vendor/$(basename $crate .crate)/.cargo-checksum.json
done
printf '[source.crates-io]\\nreplace-with = "v"\\n[source.v]\\ndirectory = "/vendor"' >~/.cargo/config.toml
"""
BUILD = "pip wheel -q --no-deps --no-build-isolation --no-index -w /out /src/*"


def host_image():
    tag = f"builder-host:{TARGET}-{key_of(HOST_PACKAGES)[:12]}"
    client = docker.from_env(timeout=1800)
    if not client.images.list(tag):
        with tempfile.TemporaryDirectory() as folder:
            root, include = f"{folder}/root.tar", f"--include={','.join(HOST_PACKAGES)}"
            mirror = f"deb {default_mirror()} {TARGET} main"
            keyring = "--keyring=/usr/share/keyrings/debian-archive-keyring.gpg"
            command = ["mmdebstrap", "--quiet", "--variant=apt", keyring, include]
            subprocess.run([*command, TARGET, root, mirror], check=True)
            client.api.import_image_from_file(root, *tag.split(":"))
    return tag


def gather(builder, lock, folder):
    """Put the lock's sdist and crates in a folder, with the host's wheels of its requirements."""
    with BuildServices(builder.settings) as services:
        files.link(Pipeline(services).inputs(lock.target).artifact(lock.sdist), folder / "sdist")
        for crate in lock.crates:
            path = services.cache.path(crate.sha256)
            files.link(path, folder / f"{crate.name}-{crate.version}.crate")
    pins = [f"{one.name}=={one.version}" for one in (lock.target.pip, *lock.wheels)]
    options = ["--only-binary", ":all:", "--python-version", lock.target.python_short]
    download = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", folder]
    subprocess.run([*download, *options, *pins], check=True)


def host_seconds(record, folder):
    names = ("CARGO_BUILD_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL", "NPY_NUM_BUILD_JOBS")
    environment = dict.fromkeys(names, str(jobs := record.built.jobs)) | {"MAKEFLAGS": f"-j{jobs}"}
    environment |= record.lock.recipe.environment
    container = docker.from_env(timeout=7200).containers.run(
        host_image(),
        ["sleep", "infinity"],
        detach=True,
        network_mode="none",
        volumes={str(folder): {"bind": "/in", "mode": "ro"}},
        tmpfs=dict.fromkeys(("/env", "/tmp", "/src", "/vendor"), "exec"),
        environment=environment | {"PATH": "/env/bin:/usr/bin"},
    )

    def timed(script):
        started = time.perf_counter()
        status, output = container.exec_run(["sh", "-ec", script])
        assert status == 0, output.decode()
        return time.perf_counter() - started

    try:
        timed(PREPARE)
        for command in record.lock.recipe.before_build:
            timed(f"cd /src/*; {command}")
        return timed(BUILD)
    finally:
        container.remove(force=True)


def builder_seconds(builder, spec, *flags):
    """Build a release anew. Returns its result, its time, and where the CPU time went."""
    with Profile().recording() as profile:
        result = builder.build(spec, "--force", "-j1", *flags)[parse_spec(spec).name]
    outcome = find_builds(builder.store, spec, [result["target"]])[-1]
    seconds = sum(outcome.details().timings[phase] for phase in OUR_PHASES)
    return result, seconds, profile.last(seconds)  # before that, it built its requirements


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("specs", nargs="*", default=SPECS)
    parser.add_argument("--target", default=TARGET, choices=(TARGET, f"{TARGET}-arm64"))
    arguments = parser.parse_args()
    print(f"{'seconds':20}{'builder':>9}{'host':>8}{'ratio':>7}")
    builder = Builder(KEPT, targets=[arguments.target])
    for name, apt in APT.items():
        builder.set_recipe(name, apt=apt)
    for spec in arguments.specs:
        result, ours, profile = builder_seconds(builder, spec)
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)
            gather(builder, (record := record_of(result)).lock, Path(folder))
            host = host_seconds(record, folder)
        repairs = "; ".join(record.repairs)
        print(f"{spec:20}{ours:9.1f}{host:8.1f}{ours / host:7.2f}  {repairs}")
        print(profile, flush=True)


if __name__ == "__main__":
    main()
