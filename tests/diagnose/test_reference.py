"""What upstream's real wheels foretell, and what a wheel lacks beside them. No container runs.

Upstream's wheel also stands in for ours, less some members, since both are only read.
"""

import zipfile

import pytest

from builder.diagnose.alternatives import with_alternatives
from builder.diagnose.completeness import Completeness
from builder.diagnose.foresight import Foresight
from builder.diagnose.reference import Reference
from builder.diagnose.scan import LogScan
from builder.model import Recipe, Verdict
from builder.resolve import sdist
from builder.resolve.sdist_text import SdistText
from tests.support.packages import archive, wheel
from tests.support.published import record_for
from tests.support.targets import TRIXIE

pytestmark = pytest.mark.slow
DROPPED = "m.c:1:1: error: no\nError compiling module, falling back to pure Python"


def upstream(debian, release):
    name, version = release.split("==")
    files = debian.index.project(name).release(version)
    source = debian.index.download(next(file for file in files if file.is_sdist))
    return Reference(files, TRIXIE, debian.index), SdistText(sdist.inspect(source, 1 << 30))


def own(debian, tmp_path, files):
    (tmp_path / "sdist").write_bytes(archive("thing", "1.0", files)[1])
    return Reference((), TRIXIE, debian.index), SdistText(sdist.inspect(tmp_path / "sdist", 9999))


def foreseen(debian, known, **keys):
    foresight = Foresight(*known, debian.debian.contents(TRIXIE), debian.targets)
    return set(foresight.packages(Recipe(**keys)))


@pytest.mark.parametrize(
    ("release", "without", "packages"),
    [
        ("psycopg2-binary==2.9.10", (), {"libpq-dev"}),  # bundled
        ("psycopg2-binary==2.9.10", ("libPQ",), set()),
        ("pyyaml==6.0.2", (), {"libyaml-dev"}),  # linked statically
        ("pyyaml==5.4.1", (), {"libyaml-dev"}),  # which has wheels for Python 2 too
        ("cffi==1.17.1", (), {"libffi-dev"}),
        ("sdbus==0.14.0", (), {"libsystemd-dev"}),  # whose symbols go by a header's name
        ("pyproj==3.5.0", (), {"libproj-dev", "proj-bin"}),
        ("ujson==5.10.0", (), set()),
        ("tomli==2.0.1", (), set()),
    ],
)
def test_the_libraries_in_upstreams_wheel_are_foreseen(debian, release, without, packages):
    assert foreseen(debian, upstream(debian, release), without=without) == packages


@pytest.mark.parametrize(
    ("pyproject", "packages"),
    [
        ('[external]\nhost-requires = ["dep:generic/libffi"]', {"libffi-dev"}),
        ('[external]\nbuild-requires = ["dep:virtual/compiler/fortran"]', {"gfortran"}),
        ('[tool.cibuildwheel.linux]\nbefore-all = "yum install -y libffi-devel"', {"libffi-dev"}),
        ('[tool.cibuildwheel]\nbefore-all = ["apt install nobody-dev; x libffi-dev"]', set()),
        ("external = 1\n[tool.cibuildwheel]\nbefore-all = 2\nlinux = []", set()),
    ],
)
def test_what_a_project_declares_is_foreseen(debian, tmp_path, pyproject, packages):
    assert foreseen(debian, own(debian, tmp_path, {"pyproject.toml": pyproject})) == packages


@pytest.fixture
def shortfall(debian, lock_with, tmp_path):
    def check(known, log="", lost="", **keys):
        """Judge a wheel that lacks the members with `lost` in their names."""
        ours, scan = tmp_path / "ours.whl", LogScan()
        ours.write_bytes(wheel("thing")[1])
        if known[0].wheels:
            theirs = zipfile.ZipFile(debian.index.download(next(iter(known[0].wheels.values()))))
            with theirs, zipfile.ZipFile(ours, "w") as copy:
                for name in (name for name in theirs.namelist() if not lost or lost not in name):
                    copy.writestr(name, theirs.read(name))
        scan.feed(f"\n{log}\n")
        with zipfile.ZipFile(ours) as copy:
            record = record_for(lock_with(**keys)).replace(
                files=dict.fromkeys(copy.namelist(), "0" * 64)
            )
        indexes = debian.debian.contents(TRIXIE), debian.debian.archive(TRIXIE)
        return Completeness(*known, *indexes).check(ours, record, scan)

    return check


@pytest.mark.parametrize(
    ("release", "lost", "log", "lacks"),
    [
        ("pyyaml==6.0.2", "", "", []),
        ("pyyaml==6.0.2", ".so", "", ["yaml._yaml"]),  # though its log says nothing
        ("pillow==11.0.0", "_webp.cpython", "", ["PIL._webp"]),
        # Upstream has a pure wheel too, so only a failure to compile counts.
        ("tomli==2.2.1", ".so", "", []),
        ("frozenlist==1.5.0", ".so", DROPPED, ["frozenlist._frozenlist"]),
        ("simplejson==3.19.1", ".so", DROPPED, ["simplejson._speedups"]),
        ("tomli==2.0.1", "", DROPPED, []),
        (
            "pyyaml==6.0.2",
            ".so",
            f"m.c:1:1: fatal error: cpuid.h: No such file\n{DROPPED[19:]}",
            [],
        ),
    ],
)
def test_a_wheel_is_held_against_upstreams(debian, shortfall, release, lost, log, lacks):
    found = shortfall(upstream(debian, release), log, lost)
    assert [lack.name for lack in found.unaccepted] == lacks


@pytest.mark.parametrize("without", ["yaml._yaml", "yaml.*", "extensions"])
def test_a_recipe_accepts_what_a_wheel_lacks(debian, shortfall, without):
    found = shortfall(upstream(debian, "pyyaml==6.0.2"), lost=".so", without=(without,))
    assert (found.unaccepted, found.warnings) == (
        [],
        ("It was built without the module yaml._yaml.",),
    )


def test_with_no_wheel_of_upstreams_the_log_tells_what_is_lacking(debian, shortfall, tmp_path):
    log = """
        Run-time dependency alsa found: NO (tried pkgconfig)
        Run-time dependency zlib found: NO (tried pkgconfig)
        Run-time dependency mkl-dynamic-lp64-seq found: NO (tried pkgconfig)
        -- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)"""
    known = own(debian, tmp_path, {})
    assert [one.description for one in shortfall(known, log).repairs] == ["install libasound2-dev"]
    accepted = shortfall(known, log, without=("ALSA",))
    assert (accepted.unaccepted, len(accepted.warnings)) == ([], 1)
    assert [lack.name for lack in shortfall(known, DROPPED).unaccepted] == ["extensions"]


def test_a_release_that_is_too_old_gets_a_target_and_a_release_that_work(debian):
    failure = Verdict(status="unsupported", cause="requires-python")
    remedy = with_alternatives(failure, debian.index.project("pillow"), "10.2.0", TRIXIE).remedy
    assert "--target bookworm" in remedy and "pillow==10.4.0" in remedy
