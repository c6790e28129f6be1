"""The loop of attempts in real containers. tests/diagnose has the choice of each repair."""

import zipfile
from pathlib import Path

import pytest

from builder.model import Job
from builder.pipeline.assembly import Pipeline, Workspace
from builder.pipeline.build_services import BuildServices
from builder.pipeline.job import run_job
from builder.upstream.apt import Archive, DebGone
from builder.wheels.symbols import binaries_in
from tests.support.packages import c_sdist, extension, sdist, wheel
from tests.support.running import record_of

pytestmark = pytest.mark.slow
HIDES_THE_ERROR = """
    check = subprocess.run(["gcc", "-E", "-include", "ffi.h", "-"], input=b"", capture_output=True)
    assert check.returncode == 0, "gcc -E failed"
"""


def test_a_missing_header_is_supplied_and_the_repair_exported(builder, make_builder, index):
    source = extension("foreign", "return PyLong_FromLong(ffi_type_sint.size);", "#include <ffi.h>")
    package = c_sdist("foreign", source, ["-lffi"])
    dropping = c_sdist("dropping", extension("dropping", head="#include <ffi.h>"), optional=True)
    results = builder.build(package, dropping, sdist("quiet", code=HIDES_THE_ERROR))
    assert [(one["apt_build"], one["warnings"]) for one in results.values()] == [
        (["libffi-dev"], [])
    ] * 3
    assert "dropping.so" in zipfile.ZipFile(results["dropping"]["wheel"]).namelist()
    result = results["foreign"]
    assert result["apt_runtime"] == ["libffi8"]
    log = Path(result["log"]).read_text()
    assert "ffi.h: No such file" in log and "attempt 2: install libffi-dev" in log

    plain = make_builder("plain", index, repairs=0)
    assert plain.build(package, status=1)["foreign"]["cause"] == "missing-system-package"
    assert "ffi.h" in plain.json("explain", "foreign")["evidence"][1]
    (plain.home / "foreign.toml").write_text(builder("explain", "foreign", "--recipe").stdout)
    plain.configure(recipes=["foreign.toml"])
    assert plain.json("retry", "--cause", "missing-system-package")[0]["sha256"] == result["sha256"]


def test_old_c_is_repaired_into_right_code(builder):
    """Python.h would declare gettimeofday, so the call is in a file of its own."""
    head = "long long seconds(void);"
    source = extension("oldc", "return fmod(seconds(), rand()) ? Py_True : Py_False;", head)
    clock = """#include <sys/select.h>
        long long seconds(void) { struct timeval now; gettimeofday(&now, 0); return now.tv_sec; }"""
    package = c_sdist("oldc", source, ["-m64", "clock.c"], files={"clock.c": clock})
    builder.set_recipe("oldc", ldflags=["-lm"])
    result = builder.build(package)["oldc"]
    assert [text.split()[1] for text in record_of(result).repairs] == ["drop_flags", "gettimeofday"]
    ((_, symbols),) = binaries_in(Path(result["wheel"]))
    assert "__gettimeofday64" in symbols.imports and result["tested"] == "import"


def test_a_repair_is_judged_by_warnings_that_the_build_hides_but_not_by_a_probes(builder):
    quietly = 'subprocess.run(["gcc", "-w", "-Werror", "-c", "{}"], capture_output=True)'
    mixed = "void fill(long long *); void get(long *now) { fill(now); }"
    for name in ("hiding", "probing"):
        builder.set_recipe(name, cflags=["-Wno-error=incompatible-pointer-types"])
    results = builder.build(
        sdist("hiding", code=quietly.format("clock.c"), files={"clock.c": mixed}),
        sdist("probing", code=quietly.format("conftest.c"), files={"conftest.c": mixed}),
        status=1,
    )
    assert "types of different sizes: clock.c:1:" in results["hiding"]["detail"]
    assert results["probing"]["status"] == "built"


def test_a_wheel_that_lost_its_extension_is_published_only_if_a_recipe_accepts_that(builder, index):
    index.add(c_sdist("lame", extension("lame", head='#include "gone.h"'), optional=True))
    index.add(wheel("lame", files={"lame.abi3.so": ""}, tag="cp39-abi3-manylinux_2_17_aarch64"))
    refused = builder.build("lame", status=1)["lame"]
    assert (refused["cause"], refused["wheel"]) == ("incomplete-wheel", None)
    assert "gone.h" in refused["detail"] and 'without = ["lame"]' in refused["remedy"]
    assert not list(builder.data.glob("wheels/**/*.whl"))

    (builder.home / "lame.toml").write_text(builder("explain", "lame", "--recipe").stdout)
    builder.configure(recipes=["lame.toml"])
    accepted = builder.build("lame")["lame"]
    assert accepted["incomplete"] and accepted["warnings"] == [
        "It was built without the module lame."
    ]
    assert len(builder.json("status")["incomplete"]) == 1
    for page in ("index.html", "project/lame/index.html"):
        assert ">incomplete<" in (builder.data / "index" / page).read_text()


def run(builder, name):
    with BuildServices(builder.settings) as services:
        job = Job(name=name, version="1.0", target="trixie")
        return run_job(job, Pipeline(services), None, Workspace(builder.home / "log", builder.home))


def test_debians_lists_are_fetched_again_when_its_files_are_gone(builder, index, monkeypatch):
    refreshed = []
    builder.image("trixie")
    monkeypatch.setattr(
        Archive,
        "update",
        lambda self, only_if_missing=False: only_if_missing or refreshed.append(self.arch),
    )
    index.add(sdist("user", build=["tool"]))
    index.add(wheel("tool", files={"unique.txt": str(builder.home)}))
    index.fault = lambda path: 404 if path.endswith(".whl") else None
    assert (run(builder, "user").verdict.status, refreshed) == ("error", [])

    def gone(self, deb):
        raise DebGone(f"{deb.path} answered 404.")

    monkeypatch.setattr(Archive, "download", gone)
    index.add(sdist("plain"))
    builder.set_recipe("plain", apt=["sl"])
    assert run(builder, "plain").verdict.cause == "missing-input"
    assert refreshed[-1] == "armhf"


@pytest.mark.extended
def test_a_project_may_have_a_module_named_like_the_sandboxs_scripts(builder):
    code = "import images; files = {'images.py': images.TEXT}"
    package = sdist("a", code=code, files={"images.py": "TEXT = 'OWN = 1'"})
    assert builder.build(package)["a"]["tested"] == "import"


@pytest.mark.extended
def test_a_moved_header_and_a_missing_libatomic(builder):
    head = '#include "longintrepr.h"\nstruct wide { char bytes[32]; } a, b;'
    source = extension("old", "__atomic_load(&a, &b, 0); return PyLong_FromLong(1);", head)
    record = record_of(builder.build(c_sdist("old", source))["old"])
    assert (len(record.repairs), record.apt_runtime) == (2, ("libatomic1",))


@pytest.mark.extended
def test_running_out_of_memory_halves_the_jobs(builder, index, monkeypatch):
    index.add(sdist("greedy", code="if int(os.environ['BUILD_JOBS']) > 2: raise MemoryError"))
    monkeypatch.setattr("builder.pipeline.build.compile.cores", lambda: 4)  # as on a larger machine
    outcome = run(builder, "greedy")
    assert [attempt.verdict.cause for attempt in outcome.attempts] == ["out-of-memory", None]
    assert outcome.lock.recipe.jobs == 2


@pytest.mark.extended
def test_a_crash_of_the_native_compiler_is_retried_emulated(builder):
    code = """
        if os.path.exists("/.native/gcc"):
            sys.exit("m.c:1:1: internal compiler error: Segmentation fault")
    """
    record = record_of(builder.build(sdist("a", code=code))["a"])
    assert (record.repairs, record.built.native_tools) == (("emulate every tool",), ())
