"""Uses wheels, and builder itself, on whole emulated boards. Needs root.

Arguments name the cases to run. Wheels are kept between runs.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.fresh_root import AUTHORITIES, PASSED_ON
from benchmarks.virtual_board import Board
from builder import files
from builder.upstream.mirrors import default_mirror
from tests.support.running import CACHE, PROJECT, Builder

KEPT = CACHE.with_name("builder-boards")
ARMV7, ARM64 = "trixie", "trixie-arm64"
BOARDS = {  # each with the machine and the page size that it must report
    "pi2": (
        Board("Cortex-A7, 512 MiB", ARMV7, "linux-image-armmp", ARMV7, "cortex-a7", "512M"),
        "armv7l 4096",
    ),
    "pi3-32": (
        Board("Cortex-A53, 32-bit system", ARMV7, "linux-image-arm64", ARM64, "cortex-a53"),
        "aarch64 4096",
    ),
    "pi3": (Board("Cortex-A53", ARM64, "linux-image-arm64", ARM64, "cortex-a53"), "aarch64 4096"),
    "pi5": (
        Board("Cortex-A76, 16 KiB pages", ARM64, "linux-image-arm64-16k", ARM64, "cortex-a76"),
        "aarch64 16384",
    ),
}
HOST = Board("Cortex-A53 as the host", ARM64, "linux-image-arm64", ARM64, "cortex-a53", "4G", 2)
RELEASES = ("numpy==2.3.2", "pillow==11.3.0", "cffi==2.0.0", "kiwisolver==1.4.9")
SMALL_RELEASE = "spidev==3.6"
WORK = """
import ctypes, io, os, sysconfig
import cffi, kiwisolver, numpy
from PIL import Image

matrix = numpy.random.default_rng(1).random((60, 60))
assert numpy.allclose(matrix @ numpy.linalg.inv(matrix), numpy.eye(60))
assert numpy.allclose(numpy.fft.ifft(numpy.fft.fft(matrix)), matrix)
for kind in ("JPEG", "PNG", "WEBP"):
    Image.fromarray(numpy.full((64, 64, 3), 200, "uint8")).save(file := io.BytesIO(), kind)
    assert abs(numpy.asarray(Image.open(file).resize((8, 8))).mean() - 200) < 3
ffi = cffi.FFI()
ffi.cdef("void qsort(void *, size_t, size_t, int (*)(int *, int *));")
numbers = ffi.new("int[]", [3, 1, 2])
ffi.dlopen(None).qsort(numbers, 3, 4, ffi.callback("int(int *, int *)", lambda a, b: a[0] - b[0]))
assert list(numbers) == [1, 2, 3]
x, solver = kiwisolver.Variable(), kiwisolver.Solver()
solver.addConstraint(2 * x == 42)
solver.updateVariables()
assert x.value() == 21
try:
    solver.addConstraint(x == 1)  # a C++ exception
except kiwisolver.UnsatisfiableConstraint:
    print("works on", os.uname().machine, os.sysconf("SC_PAGE_SIZE"), "with", os.uname().release)
"""
AS_HOST = """
systemctl start systemd-networkd
cd /opt/builder
update-ca-certificates >/dev/null
until getent hosts {mirror_host} >/dev/null; do sleep 2; done
date; scripts/setup.sh; date
useradd --system builder
cp deploy/builder.service /etc/systemd/system/
.venv/bin/builder --config /etc/builder/config.toml doctor
systemctl start builder
until .venv/bin/python -c 'import urllib.request as r; r.urlopen("http://127.0.0.1:8000/health")' 2>/dev/null
do systemctl is-active builder; sleep 10; done
echo "the unit serves"; systemctl stop builder; date
for target in {targets}; do
    .venv/bin/builder build {release} --target $target --json | grep '"sha256"'; date
done
"""


def use_wheelhouse(builder, board, expected, folder):
    house = KEPT / "house" / board.target
    said = builder("build", *RELEASES, "--with-deps", "--target", board.target, "-w", house).stdout
    (command,) = re.findall(r"^  (sh install\.sh .*)", said, re.M)
    shutil.copytree(house, folder / "root/house")
    files.write(folder / "root/job/work.py", WORK)
    said = board.run(builder, folder, f"cd /house\n{command}\n~/venv/bin/python /job/work.py")
    print(f"{board.title}:", *re.findall(r"works on .*", said), flush=True)
    assert f"works on {expected} " in said


def act_as_host(builder, folder):
    root, mirror, targets = folder / "root", default_mirror(), (ARM64, ARMV7)
    ours = [builder.json("build", SMALL_RELEASE, "-t", one)[0]["sha256"] for one in targets]
    subprocess.run(["git", "clone", "--quiet", PROJECT, root / "opt/builder"], check=True)
    shutil.copytree(Path("/", AUTHORITIES), root / AUTHORITIES)
    passed = {name: os.environ[name] for name in PASSED_ON if name in os.environ}
    variables = "".join(f"{name}={value}\n" for name, value in passed.items())
    for path, text in {
        "etc/apt/sources.list": f"deb {mirror} trixie main\n",
        "etc/builder/config.toml": f'targets = {list(targets)}\nwatch.projects = ["docopt<0"]\n',
        "etc/builder/secrets": variables,
        "etc/hosts": Path("/etc/hosts").read_text(),
        "etc/resolv.conf": "nameserver 10.0.2.3\n",  # QEMU's
        "etc/systemd/network/wired.network": "[Match]\nName=e*\n[Network]\nDHCP=ipv4\n",
    }.items():
        files.write(root / path, text)
    script = "set -a; . /etc/builder/secrets; set +a" + AS_HOST.format(
        mirror_host=mirror.split("/")[2], targets=" ".join(targets), release=SMALL_RELEASE
    )
    packages = ("ca-certificates", "dbus", "debian-archive-keyring", "passwd", "udev")
    print(f"{HOST.title}: its console is {folder}/console", flush=True)
    said = HOST.run(builder, folder, script, packages, network=True, seconds=4 * 3600)
    assert re.findall(r'"sha256": "(\w+)"', said) == ours, said
    print(f"{HOST.title}: {SMALL_RELEASE} has this machine's hashes for {' and '.join(targets)}")


def main():
    builder = Builder(files.make_dirs(KEPT))
    for case in sys.argv[1:] or (*BOARDS, "host"):
        with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
            if case == "host":
                act_as_host(builder, Path(folder))
            else:
                use_wheelhouse(builder, *BOARDS[case], Path(folder))


if __name__ == "__main__":
    main()
