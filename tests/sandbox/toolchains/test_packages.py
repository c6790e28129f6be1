import subprocess

from builder import files
from builder.sandbox import debs
from builder.sandbox.toolchains.packages import _place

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
    programs = {"tar": "tar", "liblto_plugin.so": "plugin.so"}
    debs.copy_out(tmp_path / "x.deb", lambda member: _place(programs, member), root)
    assert {path.name: path.read_text() for path in root.iterdir()} == {
        "tar": "bin/tar",
        "plugin.so": "usr/lib/gcc/i686-linux-gnu/12/liblto_plugin.so",
        "libz.so": "usr/lib/i386-linux-gnu/libz.so.1",
        "libz.so.1": "usr/lib/i386-linux-gnu/libz.so.1",
    }
