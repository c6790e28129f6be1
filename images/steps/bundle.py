"""Makes a wheel self-contained: auditwheel copies its libraries in, and their licences follow."""

from __future__ import annotations

import glob
import json
import os
import re
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path

from images import wire
from images.steps import normalise
from images.support.children import check

# manylinux takes these for granted, but slim images lack them, and a second copy does no harm.
ALSO_BUNDLED = {"libatomic.so.1", "libexpat.so.1"}
# So it is with GLib, as HarfBuzz uses it. With GObject, a process must have just one copy.
GLIB, GOBJECT = "libglib-2.0.so.0", "libgobject-2.0.so.0"
COMMON_LICENCES = "/usr/share/common-licenses"
# auditwheel asks dpkg about /usr/lib/..., where older packages list /lib/...
DPKG = """#!/bin/sh
/usr/bin/dpkg "$@" || /usr/bin/dpkg "$1" "${2#/usr}"
"""


def loads_gobject(wheel: str) -> bool:
    """Whether a file of the wheel links GObject, if only through other libraries."""
    if not glob.glob(f"/usr/lib/*/{GOBJECT}"):
        return False
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        compiled = (name for name in archive.namelist() if archive.open(name).read(4) == b"\x7fELF")
        paths = [archive.extract(name, folder) for name in compiled]
        return GOBJECT.encode() in subprocess.run(["ldd", *paths], capture_output=True).stdout


def repair(wheel: str) -> str:
    """Run `auditwheel repair`, which chooses the oldest manylinux tag that is true.

    It has no option to change its policy: https://github.com/pypa/auditwheel/issues/144
    """
    from auditwheel import libc, main, main_repair, policy

    policies = json.loads(policy._POLICY_JSON_MAP[libc.Libc.GLIBC].read_text())
    also = ALSO_BUNDLED if loads_gobject(wheel) else {*ALSO_BUNDLED, GLIB}
    for one in policies:
        one["lib_whitelist"] = [name for name in one["lib_whitelist"] if name not in also]
    Path("/tmp/policy.json").write_text(json.dumps(policies))
    policy._POLICY_JSON_MAP[libc.Libc.GLIBC] = Path("/tmp/policy.json")

    # It would give up on an extension that calls no function of libc.
    main_repair.get_wheel_libc = lambda filename: libc.Libc.GLIBC

    os.mkdir("/tmp/bin")
    Path("/tmp/bin/dpkg").write_text(DPKG)
    os.chmod("/tmp/bin/dpkg", 0o755)
    os.environ["PATH"] = f"/tmp/bin:{os.environ['PATH']}"
    options = ["--plat=auto", "--zip-compression-level=0", "--wheel-dir=/tmp/out"]
    sys.argv[:] = ["auditwheel", "repair", *options, wheel]
    check(main.main() or 0)
    return glob.glob("/tmp/out/*.whl")[0]


def bundled_libraries(plain: str, repaired: str) -> list[str]:
    """Name the libraries that were copied in, without the hash that auditwheel gave each."""
    with zipfile.ZipFile(plain) as old, zipfile.ZipFile(repaired) as new:
        added = sorted(set(new.namelist()) - set(old.namelist()))
    found = (re.fullmatch(r"[^/]+\.libs/([^.]+)-[0-9a-f]{8}(\..+)", path) for path in added)
    return [match[1] + match[2] for match in found if match]


def copyright_of(package: str) -> bytes | None:
    """Read a Debian package's copyright file. Our images leave those out, so ask its .deb first."""
    folder = f"/usr/share/doc/{package}"
    if not os.path.exists(f"/debs/{package}"):
        installed = Path(folder, "copyright")
        return installed.read_bytes() if installed.is_file() else None
    command = ["dpkg-deb", "--fsys-tarfile", f"/debs/{package}"]
    with open("/tmp/deb.tar", "wb") as file:
        subprocess.run(command, stdout=file, check=True)
    with tarfile.open("/tmp/deb.tar") as tar:
        for member in tar:
            if member.name == f".{folder}" and member.issym():  # shared with a sibling
                return copyright_of(os.path.basename(member.linkname.rstrip("/")))
            if member.name == f".{folder}/copyright" and member.isfile():
                text = tar.extractfile(member)
                return text.read() if text else None
    return None


def licences(packages: list[str]) -> dict[str, bytes]:
    """Collect the packages' copyright files, and the common licences that those refer to."""
    found = {}
    for package in packages:
        if text := copyright_of(package):
            found[f"{package}/copyright"] = text
            for name in re.findall(rf"{COMMON_LICENCES}/([\w.-]*\w)", text.decode("latin-1")):
                if (path := Path(COMMON_LICENCES, name)).is_file():
                    found[f"common-licenses/{name}"] = path.read_bytes()
    return found


def main(args: wire.BundleArgs) -> None:
    plain = f"/in/{args['filename']}"
    repaired = repair(plain)
    bundled = bundled_libraries(plain, repaired)
    owners = normalise.owners(bundled, args["triplet"])
    texts = licences(sorted(set(owners.values())))
    with zipfile.ZipFile(repaired, "a") as wheel:
        for name, text in texts.items():
            wheel.writestr(f"{args['dist_info']}/licenses/bundled/{name}", text)
    normalise.rewrite(args, repaired)
    wire.send(
        "Bundled",
        packages=sorted(set(owners.values())),
        unlicensed=[name for name in bundled if f"{owners.get(name)}/copyright" not in texts],
    )
    final = f"/tmp/{os.path.basename(repaired)}"
    os.rename("/tmp/wheel", final)
    wire.send_file(final)
