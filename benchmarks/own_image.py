"""Builds real projects for an image that is made as python:3.11-slim-trixie is.

The image is Debian with its security updates, and a CPython compiled into /usr/local from Debian's
source. It is kept in the test cache, and served by a registry on loopback.
"""

import contextlib
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from benchmarks.host import builder_seconds
from builder import files
from builder.upstream.mirrors import default_mirror
from tests.support import packages
from tests.support.git import IDENTITY
from tests.support.registry import Registry
from tests.support.running import CACHE, Builder, on_board, record_of, remove_images

PYTHON, SUITE = "3.11", "trixie"
REGISTRY_PORT = 25311
KEPT = CACHE.with_name("builder-own-image")
LIBRARIES = "libbz2-1.0,libffi8,liblzma5,libssl3t64,zlib1g"
# builder compiles CPython too, as a package whose one file is all of /usr/local.
CPYTHON_RECIPE = """
apt = ["libbz2-dev", "libffi-dev", "liblzma-dev", "libssl-dev", "zlib1g-dev"]
[[sources]]
url = "debian:pool/main/p/python3.11/python3.11_3.11.2.orig.tar.gz"
sha256 = "2411c74bda5bbcfcddaf4531f66d1adc73f247f529aee981b029513aefdbf849"
folder = "cpython"
"""
CPYTHON_BUILD = """
subprocess.run(["sh", "-ec", '''cd cpython
./configure --enable-shared --disable-test-modules OPT="-DNDEBUG -fwrapv -O1" \\
    LDFLAGS="-Wl,-rpath,/usr/local/lib"
make && make install DESTDIR=/tmp/root COMPILEALL_OPTS=--help
tar -czf ../root.tgz --owner=0 --group=0 -C /tmp/root usr/local'''], check=True)
files["root.tgz"] = open("root.tgz", "rb").read()
"""
PROJECT = "pyyaml==6.0.3"  # unpacked and committed, it stands for a user's own
USE = "import yaml; print(yaml.load('a: [1]', yaml.CLoader), yaml._yaml.get_version_string())"
CYTHON_PROJECT = "zeroconf==0.154.0"
KINDS = {  # C with a library, Cython and Rust
    "cffi==2.0.0": "import cffi; print(cffi.FFI().sizeof('void *'))",
    "msgpack==1.1.0": "from msgpack import _cmsgpack as m; print(m.unpackb(m.Packer().pack([1])))",
    "bcrypt==4.2.1": "import bcrypt; print(bcrypt.checkpw(b'a', bcrypt.hashpw(b'a', bcrypt.gensalt(4))))",
}
LARGE = {
    "pillow": "from PIL import Image; Image.new('RGB', (8, 8)).save('/tmp/a.jpg');"
    "print(Image.open('/tmp/a.jpg').format)",
    "numpy": "import numpy; print(numpy.linalg.inv(numpy.eye(2) * 2).trace())",
}


def run(*command, **options):
    return subprocess.run(command, check=True, **options)


def image_root():
    """The image's root file system, as a tar file."""
    root = files.make_dirs(KEPT) / "root.tar"
    if root.exists():
        return root
    compiler = Builder(KEPT / "cpython", targets=[SUITE], recipes=[str(KEPT / "cpython.toml")])
    files.write(KEPT / "cpython.toml", CPYTHON_RECIPE)
    wheel = compiler.build(packages.sdist("cpython", code=CPYTHON_BUILD))["cpython"]["wheel"]
    archive, mirror = zipfile.ZipFile(wheel).extract("root.tgz", KEPT), default_mirror()
    run(
        *("mmdebstrap", "--quiet", "--variant=minbase", "--architectures=armhf"),
        "--skip=check/qemu",  # that check needs arch-test, and set-up has registered QEMU
        *("--keyring=/usr/share/keyrings/debian-archive-keyring.gpg", f"--include={LIBRARIES}"),
        f'--customize-hook=tar -xzf {archive} -C "$1"',
        *(SUITE, KEPT / "partial.tar", f"deb {mirror} {SUITE} main"),
        f"deb {mirror.rstrip('/')}-security {SUITE}-security main",
    )
    return (KEPT / "partial.tar").rename(root)


@contextlib.contextmanager
def official_image():
    """Serve the image, and yield the `python_image` setting for it.

    The port is part of the target's name, so a fixed one lets a run go on from the last.
    """
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Registry(Path(folder), REGISTRY_PORT)) as registry,
    ):
        registry.push(f"python:{PYTHON}-slim-{SUITE}", image_root().read_bytes())
        yield f"{registry.host}/python:{{python}}-slim-{{suite}}"


def tools():
    """A folder with uv, twine and auditwheel for this machine."""
    if not (KEPT / "tools/bin/uv").exists():
        run(sys.executable, "-m", "venv", KEPT / "tools")
        run(KEPT / "tools/bin/pip", "install", "-q", "auditwheel", "twine", "uv")
    return KEPT / "tools/bin"


def make_project(scratch):
    """Commit a real project with a uv.lock, which has a group with a compiled requirement."""
    run(
        *(sys.executable, "-m", "pip", "download", "-q", "--no-deps", "--no-binary=pyyaml"),
        *("-d", scratch, PROJECT),
    )
    with tarfile.open(next(scratch.glob("*.tar.gz"))) as tar:
        tar.extractall(scratch / "project", filter="data")
    (folder,) = (scratch / "project").iterdir()
    with (folder / "pyproject.toml").open("a") as file:
        file.write('[project]\nname = "pyyaml"\nversion = "6.0.3"\nrequires-python = ">=3.11"\n')
        file.write('dynamic = ["authors", "classifiers", "description", "license", "readme"]\n')
        file.write('[dependency-groups]\ndev = ["cffi"]\n')
    run(tools() / "uv", "lock", "--quiet", cwd=folder)
    for arguments in (("init", "-q"), ("add", "."), ("commit", "-qm", "Import")):
        run("git", *IDENTITY, *arguments, cwd=folder)
    return folder


def install_and_run(result, house, code):
    """Install a wheelhouse in the bare image, with no network and no apt."""
    assert (house / "apt-packages.txt").read_text() == ""
    pip = "python3 -m pip install -q --no-compile --no-index --find-links . -r requirements.txt"
    script = f'cd /house && {pip} 2>&1 && python3 -c "{code}"'
    said = on_board(record_of(result).lock.target.image_id, script, {"/house": house})
    print(Path(result["wheel"]).name, "prints", said.splitlines()[-1], flush=True)


def check_project(image, scratch):
    flags, folder = ("--python", PYTHON), make_project(scratch)
    builder = Builder(scratch / "first", targets=[SUITE])
    builder.configure(python_image=image)
    house = builder.home / "wheels"
    wanted = (folder, "-r", folder / "uv.lock", "--with-deps", "--self-contained", "-w", house)
    try:
        result = builder.build(*wanted, *flags)["pyyaml"]
        install_and_run(result, house, f"import cffi; cffi.FFI(); {USE}")
        remove_images(f"python-{PYTHON}-slim-{SUITE}-*")
        stranger = Builder(scratch / "second", cache_dir=str(scratch / "cache"))
        print("a stranger:", stranger.json("verify", result["wheel"])[0]["detail"], flush=True)
    finally:
        remove_images(f"python-{PYTHON}-slim-{SUITE}-*")


def check_kinds(image, scratch):
    builder = Builder(scratch / "kinds", targets=[SUITE], python_image=image)
    for spec, code in KINDS.items():
        name, house = spec.partition("==")[0], scratch / spec
        flags = ("--python", PYTHON, "--with-deps", "--self-contained", "-w", house)
        result = builder.build(spec, *flags)[name]
        install_and_run(result, house, code)
        print(builder.json("verify", result["wheel"])[0]["detail"], flush=True)


def compare_speed(image):
    """Cython must be as fast for an image's own Python as for Debian's."""
    builder, seconds = Builder(KEPT / "speed", targets=[SUITE]), []
    builder.configure(python_image=image)
    try:
        for title, flags in (("plain", ()), ("own image", ("--python", PYTHON))):
            _, took, profile = builder_seconds(builder, CYTHON_PROJECT, *flags)
            print(f"{CYTHON_PROJECT}, {title}: {took:.1f} s\n{profile}", flush=True)
            seconds.append(took)
    finally:
        remove_images(f"python-{PYTHON}-slim-{SUITE}-*")
    print(f"the own image takes {seconds[1] / seconds[0]:.2f} times as long")


def check_large(name, scratch):
    """These are for trixie's own Python, and are kept, since they take long."""
    builder, house = Builder(KEPT / "large", targets=[SUITE]), scratch / name
    result = builder.build(name, "--self-contained", "-w", house)[name]
    assert (house / "apt-packages.txt").read_text() == ""
    script = f'cd /tmp && python3 -m zipfile -e /house/*.whl . && python3 -c "{LARGE[name]}"'
    said = on_board(builder.image(SUITE, "libstdc++6"), script, {"/house": house})
    print(Path(result["wheel"]).name, "prints", said, end="", flush=True)
    run(tools() / "auditwheel", "show", result["wheel"])
    run(tools() / "twine", "check", result["wheel"])
    print(builder.json("verify", Path(result["wheel"]).name)[0]["detail"], flush=True)


def main():
    for case in sys.argv[1:] or ("project", "kinds", "speed", *LARGE):
        with tempfile.TemporaryDirectory() as folder:
            if case in LARGE:
                check_large(case, Path(folder))
                continue
            with official_image() as image:
                if case == "speed":
                    compare_speed(image)
                else:
                    {"project": check_project, "kinds": check_kinds}[case](image, Path(folder))


if __name__ == "__main__":
    main()
