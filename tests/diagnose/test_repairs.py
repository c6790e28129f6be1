"""From a log to the next attempt, with Debian's real index and no container.

logs/ holds the first attempt at each release on trixie, built with no recipe.
"""

import re
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from builder.diagnose.downloads import Downloads
from builder.diagnose.next_attempt import after_attempt, final_attempt
from builder.diagnose.omissions import omission_warnings
from builder.diagnose.repairs import Evidence, Repairer
from builder.diagnose.scan import dropped_extension, scan_log
from builder.errors import Refusal
from builder.model import (
    Acceleration,
    Attempt,
    Cause,
    Checkpoint,
    Layers,
    LockedWheel,
    Recipe,
    Verdict,
)
from builder.pipeline.build_services import BuildServices
from builder.resolve.sdist import Sdist
from tests.support.published import lock_of, record_for
from tests.support.running import Builder
from tests.support.targets import TRIXIE

pytestmark = pytest.mark.slow
LOGS = Path(__file__).with_name("logs")
LAX_C = "set cflags = -Wno-error=implicit-function-declaration"


@pytest.fixture(scope="module")
def debian(tmp_path_factory):
    with BuildServices(Builder(tmp_path_factory.mktemp("home")).settings) as services:
        yield services


@pytest.fixture
def decide(debian, tmp_path):
    def after(log, state=None, *, paths=(), apt=(), jobs=1, made_wheel=False, wraps=(), hosts=()):
        """The state of a job after an attempt that wrote this log, with every tool native."""
        (tmp_path / "log").write_text(log)
        scan, lock = scan_log(tmp_path / "log"), lock_of("thing")
        used = re.search(r"build requirements as of \S+ \S+: (.*)", log)
        wheels = [
            LockedWheel(name=name, version=version, filename="x.whl", sha256="0" * 64)
            for name, version in map(str.split, used[1].split(", ") if used else ())
        ]
        layers = Layers.of(debian.targets.layers(TRIXIE, TRIXIE.build_packages, apt))
        lock = lock.replace(wheels=wheels, layers=layers, recipe=Recipe(apt=apt))
        state = state or Checkpoint()
        attempt, findings = Attempt(verdict=scan.verdict(), lock=lock), scan.findings
        if made_wheel:
            findings = dropped_extension(findings, has_compiled=False)
            lost = findings[0].verdict.detail
            attempt = Attempt(lock=lock, record=record_for(lock), lost_extension=lost)
        attempt = attempt.replace(repair=state.next_repair)
        sdist = Sdist(False, "", 0, frozenset(paths), False, b"", None, (), wraps)
        uploaded = datetime.now(UTC)
        downloads = Downloads(sdist, lambda address: address.split("/")[2] in hosts)
        repairer = Repairer(sdist.paths, uploaded, debian.debian, debian.targets, downloads)
        evidence = Evidence(findings, jobs, Acceleration.FULL)
        return after_attempt(state, attempt, evidence, repairer, max_repairs=12)

    return after


def outcome(state):
    """The cause of the last attempt, and what is to be tried next."""
    return state.attempts[-1].verdict.cause, state.next_repair and state.next_repair.description


@pytest.mark.parametrize(
    ("release", "cause", "repair"),
    [
        ("atomics-1.0.0", "missing-system-package", "install git for git"),
        ("cffi-1.17.1", "missing-system-package", "install libffi-dev for ffi.h"),
        ("hidapi-0.14.0.post4", "missing-system-package", "install libusb-1.0-0-dev for"),
        ("m2crypto-0.42.0", "missing-system-package", "install swig for swig"),
        ("psycopg2-2.9.10", "missing-system-package", "install libpq-dev for pg_config"),
        ("python-prctl-1.8.1", "missing-system-package", "install libcap-dev for libcap"),
        ("systemd-python-235", "missing-system-package", "install libsystemd-dev for"),
        ("demjson-2.2.4", "build-tool-version", "use setuptools<58"),
        ("pyyaml-5.4.1", "build-tool-version", "use cython<3"),
        ("pycld2-0.41", "compile-error", "set drop_flags = -m32 -m64"),
        ("rpi-gpio-0.7.0", "compile-error", LAX_C),
    ],
)
def test_a_real_failure_gets_its_repair(decide, release, cause, repair):
    found, tried = outcome(decide((LOGS / f"{release}.log").read_text()))
    assert found == cause
    assert tried.startswith(repair)


@pytest.mark.parametrize(
    ("release", "cause", "said"),
    [
        ("imagezmq-1.0.1", "missing-source-file", "PyPI_README.rst, which is not in the sdist"),
        ("picamera-1.13", "needs-hardware", "insists on running on a Raspberry Pi"),
        ("python-uinput-1.0.1", "compile-error", "64-bit time"),
    ],
)
def test_what_nothing_can_fix_costs_one_attempt(decide, release, cause, said):
    state = decide((LOGS / f"{release}.log").read_text())
    assert outcome(state) == (cause, None)
    assert said in final_attempt(state).verdict.detail


def header(name, quotes="<>"):
    return f"m.c:1:10: fatal error: {name}: No such file or directory\n    1 | #include {name.join(quotes)}"


def not_found(path, frame="subprocess.py"):
    raised = "raise child_exception_type(errno_num, err_msg, err_filename)"
    line = raised if frame == "subprocess.py" else f"open({path!r})"
    return f"    {line}\nFileNotFoundError: [Errno 2] No such file or directory: {path!r}"


@pytest.mark.parametrize(
    ("log", "cause", "repair"),
    [
        (header("left_out.h", '""'), "missing-source-file", None),
        # A script may have asked a native tool about the processor.
        (header("emmintrin.h"), "unsupported-platform", "emulate all but"),
        (header("longintrepr.h", '""'), "compile-error", "look for longintrepr.h in /usr/include"),
        ("The last compile lacked the header ffi.h", "missing-system-package", "install libffi"),
        ("m.c: undefined reference to `__atomic_load'", "compile-error", "set ldflags = -latomic"),
        (
            "ModuleNotFoundError: No module named 'helper_lib'",
            "missing-build-dependency",
            "add the build requirement helper-lib",
        ),
        (not_found("pip"), "missing-system-package", "add the build requirement pip"),
        (not_found("/opt/vendor/frobnicate"), "missing-system-package", None),
        (not_found("frobnicate", frame="setup.py"), "missing-source-file", None),
        ("MemoryError", "out-of-memory", "compile 2 at a time"),
    ],
)
def test_one_line_is_enough(decide, log, cause, repair):
    found, tried = outcome(decide(log, jobs=4))
    assert found == cause
    assert tried.startswith(repair) if repair else tried is None


@pytest.mark.parametrize("hosts", [(), ("other.example.org",), ("example.org",)])
def test_a_wrap_is_fetched_unasked_only_from_a_listed_host(decide, hosts):
    url = "https://example.org/sub-1.0.tar.gz"
    wrap = f"[wrap-file]\nsource_url = {url}\nsource_filename = s.tgz\nsource_hash = {'0' * 64}"
    log = f"meson.build:2:0: ERROR: could not get {url} is the internet available?"
    repair = f"fetch {url}" if "example.org" in hosts else None
    assert outcome(decide(log, wraps=(wrap,), hosts=hosts)) == ("needs-network", repair)


def test_a_rust_project_with_any_backend_gets_rust(decide):
    assert decide(not_found("cargo"), paths=["Cargo.toml"]).changes == [Recipe(rust=True)]


@pytest.mark.parametrize(
    ("is_built", "year", "as_of", "repair"),
    [
        (True, 2026, None, "use the numpy of 2026-03-04"),
        (False, 2026, None, None),  # a wheel of upstream's is never shared
        (True, 2024, None, None),
        (True, 2026, date(2026, 1, 1), None),
    ],
)
def test_a_project_that_fails_with_the_shared_numpy_gets_its_own(is_built, year, as_of, repair):
    numpy = LockedWheel(name="numpy", version="2.3.2", filename="x.whl", sha256="0" * 64)
    lock = lock_of("a").replace(
        wheels=[numpy.replace(lock=lock_of("numpy") if is_built else None)],
        as_of=datetime(year, 3, 4, tzinfo=UTC),
        recipe=Recipe(as_of=as_of),
        target=TRIXIE,
    )
    attempt = Attempt(verdict=Verdict.of(Refusal(Cause.COMPILE_ERROR, "No NPY_NEW.")), lock=lock)
    downloads = Downloads(Sdist(False, "", 0, frozenset(), False, b"", None, (), ()), bool)
    proposed = Repairer(frozenset(), None, None, None, downloads).propose(attempt, Evidence())
    assert (proposed and proposed.description) == repair


def test_a_module_of_the_projects_own_is_never_taken_from_upstream(decide):
    state = decide("ModuleNotFoundError: No module named 'version'", paths=["src/version.py"])
    assert not state.changes


def test_a_header_that_was_left_out_is_blamed_before_debians_namesake(decide):
    state = decide(header("ffi.h", '""'))
    log = "m.c:4:58: error: 'OUR_OWN' undeclared (first use in this function)"
    verdict = final_attempt(decide(log, state, apt=("libffi-dev",))).verdict
    assert verdict.cause == "missing-source-file"
    assert "ffi.h, which is not in the sdist. The one in libffi-dev" in verdict.detail


def test_a_dropped_extension_is_repaired_and_else_put_down_to_the_last_reason(decide):
    state = decide((LOGS / "pyyaml-6.0.2.log").read_text(), made_wheel=True)
    assert outcome(state) == (None, "install libyaml-dev for yaml.h")
    log = """m.c:4:62: error: expected expression before ';' token
        warning: build_ext: building extension "m" failed: command '/usr/bin/gcc' failed with exit code 1"""
    state = decide(log, state, apt=("libyaml-dev",), made_wheel=True)
    (warning,) = final_attempt(state).record.warnings
    assert "left out" in warning and "expected expression" in warning


@pytest.mark.parametrize(("without", "count"), [((), 1), (("ALSA",), 0)])
def test_an_optional_library_is_warned_of_unless_a_recipe_settles_it(
    debian, tmp_path, without, count
):
    (tmp_path / "log").write_text("""
        Run-time dependency alsa found: NO (tried pkgconfig)
        Run-time dependency zlib found: NO (tried pkgconfig)
        Run-time dependency mkl-dynamic-lp64-seq found: NO (tried pkgconfig)
        -- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)""")
    layers = Layers.of(debian.targets.layers(TRIXIE, TRIXIE.build_packages))
    lock = lock_of("a").replace(layers=layers, recipe=Recipe(without=without))
    omissions = scan_log(tmp_path / "log").omissions
    warnings = omission_warnings(omissions, lock, debian.debian.contents(TRIXIE))
    assert [text[:44] for text in warnings] == [
        "It was built without alsa (libasound2-dev), "
    ] * count


@pytest.mark.parametrize(
    ("kind", "name", "package"),
    [
        ("header", "sql.h", "unixodbc-dev"),
        ("header", "libxml/xmlversion.h", "libxml2-dev"),
        ("library", "snappy", "libsnappy-dev"),
        ("pkg-config", "cairo", "libcairo2-dev"),
        ("pkg-config", "OpenBLAS", "libopenblas-dev"),  # and not one of its three variants
        ("cmake", "Eigen3", "libeigen3-dev"),
        ("cmake", "ZLIB", "zlib1g-dev"),
        ("prose", "jpeg", "libjpeg62-turbo-dev"),
        ("prose", "libxslt", "libxslt1-dev"),
        ("header", "config.h", None),
        ("header", "crc32c/crc32c.h", None),  # only as a copy inside libtgowt-dev
        ("program", "'; DROP TABLE files", None),
        ("prose", "--purge", None),
    ],
)
def test_what_the_contents_index_answers(debian, kind, name, package):
    found = debian.debian.contents(TRIXIE).find(kind, name)
    assert (found[0][0] if found else None) == package


@pytest.mark.parametrize(
    ("library", "package"),
    [
        ("libglib-2.0.so.0", "libglib2.0-0t64"),
        ("libportaudio.so.*", "libportaudio2"),
        ("libblas.so.3", "libblas3"),
        ("libnobody.so.1", None),
    ],
)
def test_a_librarys_package_is_that_of_the_target(debian, library, package):
    assert debian.debian.contents(TRIXIE).runtime_package(library) == package
