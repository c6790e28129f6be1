import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from builder import files
from builder.sandbox import debs
from builder.sandbox.toolchains.packages import Selection
from builder.sandbox.toolchains.relocation import relocate

CONTROL = "Package: x\nVersion: 1\nArchitecture: all\nMaintainer: x\nDescription: x\n"


def test_programs_plug_ins_and_libraries_are_taken_and_no_namesake(tmp_path):
    members = {
        "bin/tar": 0o755,
        "bin/unwanted": 0o755,
        "usr/lib/mime/packages/tar": 0o644,
        "usr/lib/gcc/i686-linux-gnu/12/liblto_plugin.so": 0o644,
        "usr/lib/i386-linux-gnu/libz.so.1": 0o644,
    }
    files.write(tmp_path / "x/DEBIAN/control", CONTROL)
    for name, mode in members.items():
        files.write(tmp_path / "x" / name, name)
        (tmp_path / "x" / name).chmod(mode)
    (tmp_path / "x/usr/lib/i386-linux-gnu/libz.so").symlink_to("/lib/i386-linux-gnu/libz.so.1")
    (tmp_path / "x/usr/lib/i386-linux-gnu/libup.so").symlink_to("..")
    subprocess.run(["dpkg-deb", "--build", tmp_path / "x"], check=True, capture_output=True)
    root = files.make_dirs(tmp_path / "root")
    wanted = {"(usr/)?bin/tar": "tar", r".*/liblto_(plugin\.so)": r"\1"}
    debs.copy_out(tmp_path / "x.deb", Selection("/x", [], wanted).place, root)
    assert {path.name: path.read_text() for path in root.iterdir()} == {
        "tar": "bin/tar",
        "plugin.so": "usr/lib/gcc/i686-linux-gnu/12/liblto_plugin.so",
        "libz.so": "usr/lib/i386-linux-gnu/libz.so.1",
        "libz.so.1": "usr/lib/i386-linux-gnu/libz.so.1",
    }


def test_a_relocated_program_takes_its_loader_and_libraries_from_its_own_folder():
    arch = subprocess.check_output(["dpkg", "--print-architecture"], text=True).strip()
    with tempfile.TemporaryDirectory(prefix="r", dir="/tmp") as folder:  # the path must be short
        needed = re.findall(r"/\S+", subprocess.check_output(["ldd", "/bin/cat"], text=True))
        for path in ("/bin/cat", *needed):
            shutil.copy(path, folder)
        relocate(Path(folder), Path(folder), arch, folder)
        # A container's ld.so.cache lists only the target's libraries.
        command = [f"{folder}/ld", "--inhibit-cache", f"{folder}/cat", "/proc/self/maps"]
        mapped = re.findall(r"/\S+", subprocess.check_output(command, env={}, text=True))
        assert {str(Path(path).parent) for path in mapped} == {folder}
        assert f"{folder}/ld-" in subprocess.check_output(command[2:], text=True)
