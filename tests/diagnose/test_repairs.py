import json
import zipfile
from pathlib import Path

import pytest

from builder.errors import UpstreamError
from builder.model.job import Job
from builder.pipeline.assembly import Pipeline, Workspace
from builder.pipeline.build_services import BuildServices
from builder.pipeline.job import run_job
from builder.sandbox.machine import Machine
from builder.upstream.apt import Archive, DebGone
from builder.upstream.contents_index import ContentsIndex
from tests.support.packages import c_sdist, extension, sdist, setuptools_sdist, wheel
from tests.support.targets import BOOKWORM

pytestmark = pytest.mark.slow


def recipe_of(result):
    return json.loads(Path(result["record"]).read_text())["lock"]["recipe"]


def test_what_the_contents_index_answers(real):
    with BuildServices(real.settings) as services:
        contents = services.debian.contents(BOOKWORM)
        for kind, name, package in [
            ("header", "sql.h", "unixodbc-dev"),
            ("header", "libxml/xmlversion.h", "libxml2-dev"),
            ("library", "snappy", "libsnappy-dev"),
            ("pkg-config", "cairo", "libcairo2-dev"),
            ("pkg-config", "OpenBLAS", "libopenblas-dev"),  # and not one of its three variants
            ("cmake", "Eigen3", "libeigen3-dev"),
            ("cmake", "ZLIB", "zlib1g-dev"),
            ("program", "pg_config", "libpq-dev"),
            ("prose", "jpeg", "libjpeg62-turbo-dev"),
            ("prose", "libxslt", "libxslt1-dev"),
        ]:
            assert contents.find(kind, name)[0][0] == package
        for kind, name in [
            ("header", "config.h"),
            ("header", "crc32c/crc32c.h"),  # only as a copy inside libtgowt-dev
            ("program", "'; DROP TABLE files"),
            ("prose", "--purge"),
        ]:
            assert contents.find(kind, name) == []


def test_a_librarys_package_is_that_of_the_target(real):
    with BuildServices(real.settings) as services:
        bookworm, trixie = map(services.debian.contents, ("bookworm", "trixie"))
        assert bookworm.runtime_package("libglib-2.0.so.0") == "libglib2.0-0"
        assert trixie.runtime_package("libglib-2.0.so.0") == "libglib2.0-0t64"
        assert trixie.runtime_package("libportaudio.so.*") == "libportaudio2"
        assert trixie.runtime_package("libblas.so.3") == "libblas3"
        assert trixie.runtime_package("libnobody.so.1") is None


def test_a_missing_header_is_fixed_and_the_repair_exported(builder, make_builder, index):
    source = extension("foreign", "return PyLong_FromLong(ffi_type_sint.size);", "#include <ffi.h>")
    package = c_sdist("foreign", source, ["-lffi"])
    builder.configure(targets=["trixie"])
    result = builder.build(package)["foreign"]
    assert (result["apt_build"], result["apt_runtime"]) == (["libffi-dev"], ["libffi8"])
    log = Path(result["log"]).read_text()
    assert "ffi.h: No such file" in log and "attempt 2: install libffi-dev" in log

    plain = make_builder("plain", index, repairs=0, targets=["trixie"])
    assert plain.build(package, status=1)["foreign"]["cause"] == "missing-system-package"
    assert "ffi.h" in plain.json("explain", "foreign")["evidence"][1]
    (plain.home / "foreign.toml").write_text(builder("explain", "foreign", "--recipe").stdout)
    plain.configure(recipes=["foreign.toml"])
    assert plain.json("retry", "--cause", "missing-system-package")[0]["sha256"] == result["sha256"]


def test_a_dropped_extension_is_fixed_or_warned_of(builder):
    results = builder.build(
        c_sdist("fixed", extension("fixed", head="#include <ffi.h>"), optional=True),
        c_sdist("lame", extension("lame", head="#include <nobody_has_this.h>"), optional=True),
    )
    assert "fixed.so" in zipfile.ZipFile(results["fixed"]["wheel"]).namelist()
    assert results["fixed"]["warnings"] == []
    assert "nobody_has_this.h" in results["lame"]["warnings"][0]


def run(builder, name):
    with BuildServices(builder.settings) as services:
        job = Job(name=name, version="1.0", target="bookworm")
        workspace = Workspace(builder.home / "log", builder.home)
        return run_job(job, Pipeline(services), None, workspace)


def test_a_failed_look_up_never_loses_a_good_wheel(builder, index, monkeypatch):
    def unreachable(*_):
        raise UpstreamError("The mirror is down.")

    monkeypatch.setattr(ContentsIndex, "find", unreachable)
    index.add(c_sdist("lame", extension("lame", head="#include <ffi.h>"), optional=True))
    outcome = run(builder, "lame")
    assert outcome.verdict.status == "built"
    assert "ffi.h" in outcome.record.warnings[0]


def test_debians_lists_are_fetched_again_when_its_files_are_gone(builder, index, monkeypatch):
    refreshed = []
    builder.image("bookworm")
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
    (builder.home / "plain.toml").write_text('apt = ["sl"]')
    builder.configure(recipes=["plain.toml"])
    assert run(builder, "plain").verdict.cause == "missing-input"
    assert refreshed[-1] == "armhf"


def test_an_undeclared_requirement_but_never_the_projects_own_module(builder, index):
    for name in ("helper-lib", "version"):
        index.add(wheel(name))
    results = builder.build(
        sdist("forgetful", code="import helper_lib"),
        c_sdist("holey", '#include "left_out_of_the_sdist.h"'),
        sdist("careless", code="import version", files={"src/version.py": ""}),
        status=1,
    )
    assert recipe_of(results["forgetful"])["requires"] == ["helper-lib"]
    assert results["holey"]["cause"] == "missing-source-file"
    assert results["careless"]["status"] == "failed"
    assert "/simple/version/" not in index.paths()


def test_a_setuptools_that_is_too_new(builder):
    package = setuptools_sdist(
        "old", "py_modules=['old'], use_2to3=True", {"old.py": "print 'hi'\n"}
    )
    assert recipe_of(builder.build(package)["old"])["constraints"] == ["setuptools<58"]


def test_old_c_and_a_missing_libatomic(builder):
    head = "struct wide { char bytes[32]; } a, b; int f(void) { return later(); } int later(void) { return 1; }"
    source = extension("oldc", "__atomic_load(&a, &b, 0); return PyLong_FromLong(f());", head)
    result = builder.build(c_sdist("oldc", source), "--target", "trixie")["oldc"]
    assert recipe_of(result)["cflags"] and recipe_of(result)["ldflags"] == ["-latomic"]
    assert result["apt_runtime"] == ["libatomic1"]


def test_running_out_of_memory_halves_the_jobs(builder, index, monkeypatch):
    code = "if int(os.environ['BUILD_JOBS']) > 2: raise MemoryError"
    index.add(sdist("greedy", code=code))
    monkeypatch.setattr(Machine, "core_share", lambda self, weight: 4)  # as on a larger machine
    outcome = run(builder, "greedy")
    assert [attempt.verdict.cause for attempt in outcome.attempts] == ["out-of-memory", None]
    assert outcome.lock.recipe.jobs == 2


def test_what_was_written_for_another_machine_or_an_older_python(builder):
    results = builder.build(
        c_sdist("flagged", extension("flagged"), ["-m64", "-msse4.2"]),
        c_sdist("vector", extension("vector", head="#include <emmintrin.h>"), ["-msse2"]),
        c_sdist("moved", extension("moved", head='#include "longintrepr.h"')),
        c_sdist(
            "timed", "#include <linux/input.h>\nvoid *f(struct input_event e) { return &e.time; }"
        ),
        *("--target", "trixie"),
        status=1,
    )
    assert {name: result["cause"] or result["tested"] for name, result in results.items()} == {
        "flagged": "import",
        "vector": "unsupported-platform",
        "moved": "import",
        "timed": "compile-error",
    }
    assert "64-bit time" in results["timed"]["detail"]


def test_a_program_is_supplied_or_named_as_a_program(builder, index):
    script = {
        "pip.py": "def main(): pass",
        "pip-1.0.dist-info/entry_points.txt": "[console_scripts]\npip = pip:main",
    }
    index.add(wheel("pip", files=script))
    results = builder.build(
        sdist("installs", code="subprocess.run(['pip'], check=True)"),
        sdist("absolute", code="subprocess.run(['/opt/vendor/frobnicate'])"),
        sdist("reader", code="open('frobnicate')"),
        status=1,
    )
    assert recipe_of(results["installs"])["requires"] == ["pip"]
    assert results["absolute"]["detail"] == "The program /opt/vendor/frobnicate is missing."
    assert results["reader"]["cause"] == "missing-source-file"


def test_a_header_that_was_left_out_is_blamed_before_debians_namesake(builder):
    source = extension("namesake", "return PyLong_FromLong(OUR_OWN);", '#include "ffi.h"')
    result = builder.build(c_sdist("namesake", source), "--target", "trixie", status=1)["namesake"]
    assert result["cause"] == "missing-source-file"
    assert "ffi.h, which is not in the sdist. The one in libffi-dev" in result["detail"]


def test_an_optional_library_that_was_left_out_is_warned_of_until_a_recipe_settles_it(builder):
    code = """print('''
        Run-time dependency alsa found: NO (tried pkgconfig)
        Run-time dependency zlib found: NO (tried pkgconfig)
        Run-time dependency mkl-dynamic-lp64-seq found: NO (tried pkgconfig)
        -- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)
    ''')"""
    (warning,) = builder.build(sdist("a", code=code))["a"]["warnings"]
    assert warning.startswith("It was built without alsa (libasound2-dev), which")
    (builder.home / "a.toml").write_text('without = ["ALSA"]')
    builder.configure(recipes=["a.toml"])
    assert builder.build(sdist("a", "2.0", code=code))["a"]["warnings"] == []


def test_a_header_is_supplied_though_the_build_hides_the_compilers_error(builder):
    code = """
        check = subprocess.run(["gcc", "-E", "-include", "ffi.h", "-"], input=b"", capture_output=True)
        assert check.returncode == 0, "gcc -E failed"
    """
    assert builder.build(sdist("quiet", code=code))["quiet"]["apt_build"] == ["libffi-dev"]


def test_a_lost_extension_is_put_down_to_what_no_repair_could_fix(builder):
    files = {"m.c": extension("m", "return 1 +;", "#include <ffi.h>"), "lossy.py": ""}
    arguments = "py_modules=['lossy'], ext_modules=[Extension('m', ['m.c'], optional=True)]"
    (warning,) = builder.build(setuptools_sdist("lossy", arguments, files))["lossy"]["warnings"]
    assert "left out" in warning
    assert "expected expression" in warning
