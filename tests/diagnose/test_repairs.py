"""From a log to the next attempt, with Debian's real index and no container.

logs/ holds the end of the first attempt at each release, built with no recipe.
"""

import re
from datetime import UTC, date, datetime
from pathlib import Path

import pytest

from builder.diagnose.completeness import Lack, Shortfall
from builder.diagnose.downloads import Downloads
from builder.diagnose.headers import Headers
from builder.diagnose.next_attempt import after_attempt, final_attempt
from builder.diagnose.old_c import Declarer
from builder.diagnose.repairs import Evidence, Repairer
from builder.diagnose.scan import LogScan, scan_log
from builder.errors import Refusal
from builder.model import (
    Attempt,
    Cause,
    Checkpoint,
    LockedWheel,
    Recipe,
    Verdict,
)
from builder.resolve import sdist
from builder.resolve.sdist_text import SdistText
from builder.sandbox.toolchains.rust import time_variables
from tests.support.packages import archive
from tests.support.published import lock_of
from tests.support.targets import TRIXIE

pytestmark = pytest.mark.slow
LOGS = Path(__file__).with_name("logs")


@pytest.fixture
def repairer_of(debian, tmp_path):
    def make(files=None, hosts=()):
        (tmp_path / "sdist").write_bytes(archive("thing", "1.0", files or {})[1])
        source = sdist.inspect(tmp_path / "sdist", 1 << 30)
        downloads = Downloads(source, lambda address: address.split("/")[2] in hosts)
        declarer = Declarer(source, Headers(debian.debian.archive(TRIXIE).download))
        text, now = SdistText(source), datetime.now(UTC)
        return Repairer(text, now, debian.debian, debian.targets, downloads, declarer, debian.cache)

    return make


@pytest.fixture
def decide(repairer_of, lock_with, tmp_path):
    def after(log, state=None, *, files=None, apt=(), jobs=1, hosts=()):
        """The state of a job after an attempt that wrote this log."""
        (tmp_path / "log").write_text(log)
        scan, state = scan_log(tmp_path / "log"), state or Checkpoint()
        used = re.search(r"build requirements as of \S+ \S+: (.*)", log)
        wheels = [
            LockedWheel(name=name, version=version, filename="x.whl", sha256="0" * 64)
            for name, version in map(str.split, used[1].split(", ") if used else ())
        ]
        lock = lock_with(apt=apt).replace(wheels=wheels)
        rung, repair = state.lessons.acceleration, state.next_repair
        attempt = Attempt(verdict=scan.verdict(), lock=lock, repair=repair, acceleration=rung)
        evidence = Evidence(scan.findings, jobs, rung, scan.clues)
        return after_attempt(state, attempt, evidence, repairer_of(files, hosts), max_repairs=12)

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
        ("rpi-gpio-0.7.0", "compile-error", "declare PyEval_ThreadsInitialized"),
        ("wiringpi-2.60.0", "compile-error", "set cflags = -fcommon"),
        ("pyjls-0.7.1", "compile-error", "set drop_flags"),
        ("ta-lib-0.4.17", "compile-error", "look for longintrepr.h"),
        ("pcapy-0.11.4", "build-tool-version", "use setuptools<65"),
        ("theengsgateway-0.6.0", "build-tool-version", "use packaging<23"),
        ("pyfastnoisesimd-0.4.2", "missing-build-dependency", "add the build requirement numpy"),
        ("timezonefinder-4.2.0", "missing-build-dependency", "add the build requirement numpy"),
        ("octobot-0.4.46", "missing-build-dependency", "add the build requirement cython==0.29.32"),
        ("sdbus-0.14.0", "missing-system-package", "install libsystemd-dev for"),
        ("python-olm-3.1.3", "missing-system-package", "install libolm-dev for"),
        ("pyproj-3.5.0", "missing-system-package", "install proj-bin for"),
        ("pynng-0.6.1", "missing-system-package", "install git for"),
        ("py-spy-0.3.11", "missing-system-package", "install libunwind-dev for"),
        ("pyhvac-0.1.0", "missing-system-package", "install swig for /usr/local/bin/swig"),
        ("av-17.0.0", "compile-error", "emulate all but"),
        ("qdldl-0.1.5.post0", "compile-error", "emulate all but"),
        ("cvxopt-1.2.5", "compile-error", "emulate all but"),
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
        ("smsmobileapi-1.0.8", "bad-sdist", "not in UTF-8"),
        ("curl-cffi-0.6.3", "unsupported-platform", "refuses this platform"),
        ("pyjoulescope-driver-1.3.16", "unsupported-platform", "needs __int128"),
        ("pendulum-3.0.0", "compile-error", "at src/helpers.rs:59"),
        ("idasen-controller-1.0.2", "missing-source-file", "reads requirements.txt"),
        ("pysoem-1.1.0", "missing-source-file", "reads ethercat.h"),
        ("ip2trace-2.1.4", "missing-source-file", "reads readme.md"),
        ("pybluemonday-0.0.5", "missing-source-file", "runs scripts/setup-arm6vl.sh"),
        ("tree-sitter-python-0.23.6", "missing-source-file", "reads tree_sitter/parser.h"),
        ("python-openzwave-0.4.19", "needs-network", "open-zwave-master-0.4.19.zip"),
        ("zxing-cpp-2.0.0", "needs-network", "pybind/pybind11.git"),
        ("pymatching-2.1.0", "needs-network", "google/googletest.git"),
        ("pybluez-0.22", "requires-python", "assigns to Py_TYPE()"),
        ("lgpio-0.2.2.0", "missing-system-package", "liblgpio is missing"),
    ],
)
def test_what_nothing_can_fix_costs_one_attempt(decide, release, cause, said):
    state = decide((LOGS / f"{release}.log").read_text())
    assert outcome(state) == (cause, None)
    assert said in final_attempt(state).verdict.detail


@pytest.mark.parametrize(
    ("release", "library", "repair"),
    [
        ("pyspotify-2.1.3", "spotify", None),
        ("pyscard-1.9.9", "pcsclite", "install libpcsclite-dev"),
    ],
)
def test_a_real_failure_is_read_with_what_the_sdist_links(decide, release, library, repair):
    files = {"setup.py": f"setup(libraries=[{library!r}])"}
    cause, tried = outcome(decide((LOGS / f"{release}.log").read_text(), files=files))
    assert cause == "missing-system-package"
    assert tried.startswith(repair) if repair else tried is None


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
        (
            "CalledProcessError: Command '['python', '-m', 'pip', 'wheel', 'Cython==0.29.32']' returned",
            "missing-build-dependency",
            "add the build requirement cython==0.29.32",
        ),
        (not_found("pip"), "missing-system-package", "add the build requirement pip"),
        (not_found("/opt/vendor/frobnicate"), "missing-system-package", None),
        (not_found("frobnicate", frame="setup.py"), "missing-source-file", None),
        (not_found("/usr/local/bin/swig"), "missing-system-package", "install swig for /usr/local"),
        ("No luck\nThe build looked for the program cmake", "unknown", "emulate all but"),
        ("Get CMake!\nThe build looked for the program cmake", "unknown", "install cmake"),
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
    assert outcome(decide(log, files={"subprojects/s.wrap": wrap}, hosts=hosts)) == (
        "needs-network",
        repair,
    )


def test_a_rust_project_with_any_backend_gets_rust(decide):
    assert decide(not_found("cargo"), files={"Cargo.toml": ""}).changes == [Recipe(rust=True)]


@pytest.mark.parametrize(
    ("is_built", "year", "as_of", "repair"),
    [
        (True, 2026, None, "use the numpy of 2026-03-04"),
        (False, 2026, None, None),  # a wheel of upstream's is never shared
        (True, 2024, None, None),
        (True, 2026, date(2026, 1, 1), None),
    ],
)
def test_a_project_that_fails_with_the_shared_numpy_gets_its_own(
    repairer_of, is_built, year, as_of, repair
):
    numpy = LockedWheel(name="numpy", version="2.3.2", filename="x.whl", sha256="0" * 64)
    lock = lock_of("a").replace(
        wheels=[numpy.replace(lock=lock_of("numpy") if is_built else None)],
        as_of=datetime(year, 3, 4, tzinfo=UTC),
        recipe=Recipe(as_of=as_of),
        target=TRIXIE,
    )
    attempt = Attempt(verdict=Verdict.of(Refusal(Cause.COMPILE_ERROR, "No NPY_NEW.")), lock=lock)
    proposed = repairer_of().propose(attempt, Evidence())
    assert (proposed and proposed.description) == repair


def test_rust_that_fails_with_a_wide_time_t_is_tried_with_the_narrow_one(repairer_of):
    scan, lock = LogScan(), lock_of("a").replace(environment=time_variables(64), target=TRIXIE)
    scan.feed("\nerror[E0308]: mismatched types\n")
    attempt = Attempt(verdict=scan.verdict(), lock=lock)
    repair = repairer_of().propose(attempt, Evidence(scan.findings))
    assert repair.recipe.environment == time_variables(32)


def test_a_module_of_the_projects_own_is_never_taken_from_upstream(decide):
    state = decide("ModuleNotFoundError: No module named 'version'", files={"src/version.py": ""})
    assert not state.changes


@pytest.mark.parametrize(
    ("setup", "expected"),
    [
        ("setup()", ("missing-source-file", None)),
        ("setup(libraries=['ffi'])", ("missing-system-package", "install libffi-dev for ffi.h")),
    ],
)
def test_a_header_in_quotes_is_debians_only_if_the_build_links_its_library(decide, setup, expected):
    log = header("ffi.h", '""') + "\nThe last compile lacked the header ffi.h"
    assert outcome(decide(log, files={"setup.py": setup})) == expected


def test_a_program_that_a_crates_script_runs_is_supplied(decide):
    files = {"build/main.rs": 'Command::new("xcrun"); Command::new("sh"); Command::new("git");'}
    log = "error: failed to run custom build command for `thing v1.0.0 (/tmp/build/src)`"
    assert outcome(decide(log, files=files)) == ("unknown", "install git for git")


def undeclared(function):
    return f"src/m.c:4:5: error: implicit declaration of function '{function}' [-Wimplicit-function-declaration]"


@pytest.mark.parametrize(
    ("function", "other", "added"),
    [
        ("gettimeofday", "", "2a #include <sys/time.h>"),
        ("ioctl", "", "2a #include <sys/ioctl.h>"),
        ("gettimeofday", "int gettimeofday(void *a, void *b) {}", "2a #include <sys/time.h>"),
        ("own", "int own(const char *text, int n) {}", "2a int own(const char *text, int n);"),
        ("own", "double\nown(long long n,\n float) {}", "2a double own(long long n, float);"),
        ("own", "struct x **own(void)\n{}", "2a struct x **own(void);"),
        ("own", "int own(off_t n) {}", None),  # whose size depends on each file's macros
        ("own", "int own(int n) {}\nint own(long long n) {}", None),
        ("nowhere", "", None),
    ],
)
def test_an_undeclared_function_is_declared_or_stays_an_error(decide, function, other, added):
    source = f"#define _GNU_SOURCE\n#include <Python.h>\nvoid f() {{ {function}(0, 0); }}"
    state = decide(undeclared(function), files={"src/m.c": source, "other.c": other})
    commands = (f"sed -i -e '{added}' -- src/m.c",)
    assert state.changes == ([Recipe(before_build=commands)] if added else [])


@pytest.mark.parametrize(
    ("warning", "is_harmless"),
    [
        ("unused-variable", True),
        ("format=", False),
        ("array-bounds=", False),
        ("overflow", False),
        ("narrowing", False),
    ],
)
def test_an_error_becomes_a_warning_only_if_the_code_is_right(decide, warning, is_harmless):
    state = decide(f"m.c:4:5: error: so it is [-Werror={warning}]")
    assert state.changes == [Recipe(cflags=(f"-Wno-error={warning}",))] * is_harmless


@pytest.mark.parametrize("count", [1, 3, 8])
def test_an_error_is_repaired_however_long_its_types_are(decide, count):
    short, full = (", ".join([one] * count) for one in ("PyObject *", "struct _object *"))
    pointer = f"'PyObject * (*)({short})' {{aka 'struct _object * (*)({full})'}}"
    state = decide(
        f"lru.c:629:17: error: initialization of {pointer} from incompatible pointer type "
        f"{pointer} [-Wincompatible-pointer-types]"
    )
    assert state.changes == [Recipe(cflags=("-Wno-error=incompatible-pointer-types",))]


def test_a_false_alarm_in_the_allocator_becomes_a_warning(decide):
    state = decide(
        "/usr/include/c++/14/bits/new_allocator.h:191:11: error: array subscript 0 is outside "
        "array bounds of '_object* [1]' [-Werror=array-bounds=]"
    )
    flags = ("-Wno-error=array-bounds", "-Wno-error=free-nonheap-object")
    assert state.changes == [Recipe(cxxflags=flags)]


def test_an_incomplete_wheel_is_put_down_to_what_python_lacks(repairer_of, lock_with):
    scan, lock = LogScan(), lock_with()
    scan.feed(f"\n{undeclared('_PyList_Extend')}\n")
    verdict = Shortfall(unaccepted=[Lack("m", is_module=True)]).verdict(lock, scan.verdict())
    final = repairer_of().reconsider(Attempt(verdict=verdict, lock=lock), Evidence(scan.findings))
    assert final.cause == "incomplete-wheel" and final.remedy == verdict.remedy
    assert final.detail.endswith(". It uses _PyList_Extend, which Python 3.13 does not have.")


def test_a_name_that_debians_library_lacks_is_put_down_to_that(decide):
    log, apt = "m.c:4:5: error: 'FFI_NEW' undeclared (first use)", ("libffi-dev",)
    state = decide(log, decide(log, apt=apt), apt=apt)  # the second time, with more emulation
    assert "FFI_NEW, which Debian's libraries do not declare: libffi-dev 3." in (
        final_attempt(state).verdict.detail
    )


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
        ("prose", "libboost_python", "libboost-python-dev"),
        ("prose", "version", None),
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
