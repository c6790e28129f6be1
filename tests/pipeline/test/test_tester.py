"""The import test and the test command."""

import re
import zipfile

import pytest
import tomli_w

from tests.support.packages import c_sdist, extension, sdist, wheel
from tests.support.running import record_of

pytestmark = pytest.mark.slow


def module(name, text, **options):
    return sdist(name, code=f"files = {{{name + '.py'!r}: {text!r}}}", **options)


def compilations(builder, name):
    logs = builder.data.glob(f"logs/*/{name}/*.log")
    return sum(log.read_text().count("building in ") for log in logs)


def test_a_crash_is_a_requirements_only_if_that_crashes_by_itself(builder, index):
    abort = "import os; os.abort()"
    required = {
        "fatal.py": f"import sound; {abort}",
        "sound.py": "",
        "shared/theirs.py": abort,
        "fussy.py": "import os; 'READY' in os.environ or os.abort()",
        "plug_in.py": "import scripts",
    }
    index.add(wheel("required", files=required))
    cases = {
        "plain": ("import fatal", "noted"),
        "guarded": ("try: import fatal\nexcept ImportError: pass", "noted"),
        "by_name": ("import importlib; importlib.import_module('fatal')", "noted"),
        "in_a_namespace": ("import shared.theirs", "noted"),
        "afterwards": (f"import os; os.environ['READY'] = '1'; import fussy; {abort}", "broken"),
        "in_its_scripts": ("import scripts", "broken"),
        "by_way_of_another": ("import plug_in", "broken"),
    }
    files = {f"{name}.py": text for name, (text, _) in cases.items()}
    files |= {"scripts/__init__.py": abort, "shared/_ours.py": ""}
    builder.build(sdist("crashes", code=f"files = {files!r}", requires=["required"]), status=1)
    found = dict(re.findall(r"loading (\w+): (\w+)", log := builder.last_log()))
    assert found == {name: result for name, (_, result) in cases.items()}
    assert "fatal, which it requires, kills Python: Aborted" in log


@pytest.mark.extended
def test_a_requirements_extension_is_blamed_for_its_crash_and_hides_no_fault(builder, index):
    start = 'PyImport_ImportModule("_bz2"); abort(); return PyModule'
    aborting = extension("fatal").replace("return PyModule", start)
    as_data = "files = {'maker.py': '', 'fatal.bin': files['maker.so']}"
    made = builder.build(c_sdist("maker", aborting, code=as_data))["maker"]
    with zipfile.ZipFile(made["wheel"]) as archive:
        index.add(wheel("fatal", files={"fatal.so": archive.read("fatal.bin")}))

    def behind_fatal(name, body):
        code = (
            f"files = {{'{name}/__init__.py': 'import fatal', '{name}/e.so': files['{name}.so']}}"
        )
        source = extension("e", body, "PyObject *nowhere(void);")
        return c_sdist(name, source, code=code, requires=["fatal"])

    results = builder.build(
        behind_fatal("sound", "Py_RETURN_NONE;"),
        behind_fatal("faulty", "return nowhere();"),
        status=1,
    )
    assert results["sound"]["tested"] == "partial"
    assert "fatal, which it requires, kills Python" in results["sound"]["warnings"][0]
    assert results["faulty"]["cause"] == "import-error"
    assert "nowhere (and fatal, which it requires, kills" in results["faulty"]["detail"]


def test_what_does_not_import_is_refused_or_partial(builder, index):
    index.add(wheel("ready"))
    index.add(sdist("heavy"))
    aborting = extension("aborts").replace(
        "return PyModule_Create", "abort(); return PyModule_Create"
    )
    results = builder.build(
        c_sdist("aborts", aborting),
        module("whole", "import ready", requires=["ready", "heavy"]),
        module("part", "import ready, heavy", requires=["ready", "heavy"]),
        status=1,
    )
    assert {name: result["cause"] or result["tested"] for name, result in results.items()} == {
        "aborts": "import-error",
        "whole": "import",
        "part": "partial",
    }
    assert "Aborted" in results["aborts"]["detail"]
    assert "No module named 'heavy'" in results["part"]["warnings"][0]
    assert record_of(results["part"]).tested == "partial"
    assert "tested: partial" in (builder.data / "private/project/part/index.html").read_text()
    assert "1 import, 1 partial" in builder("status").stdout

    again = builder.build(builder.home / "part-1.0.tar.gz", "--with-deps")
    assert [(again[name]["tested"], again[name]["warnings"]) for name in ("part", "heavy")] == [
        ("import", [])
    ] * 2
    assert (again["part"]["sha256"], compilations(builder, "part")) == (
        results["part"]["sha256"],
        1,
    )
    assert record_of(again["part"]).tested == "import"
    assert builder.json("check") == []


@pytest.mark.extended
def test_a_runtime_cycle_is_tested_whole_with_the_pinned_versions(builder, index):
    index.add(module("hen", "import egg", requires=["egg"]))
    index.add(module("egg", "import hen", requires=["hen"]))
    index.add(module("egg", "raise SystemError", version="2.0"))
    (builder.home / "r.txt").write_text("hen\negg==1.0")
    results = builder.build("-r", "r.txt", "--with-deps")
    assert [(r["version"], r["tested"]) for r in results.values()] == [("1.0", "import")] * 2
    assert (compilations(builder, "hen"), compilations(builder, "egg")) == (1, 1)


def test_a_test_command_decides_what_is_published(builder, index):
    index.add(wheel("checker"))
    check = "import calc, checker; assert calc.add(2, 2) == 4, 'sums are wrong'"
    code = "files = {'calc.py': open('calc.py').read()}"
    files = {"calc.py": "def add(a, b): return a + b\n", "tests/check.py": check}
    index.add(sdist("calc", code=code, files=files))
    patch = "--- a/calc.py\n+++ b/calc.py\n@@ -1 +1 @@\n-def add(a, b): return a + b\n+def add(a, b): return a - b\n"
    recipe = {"test_command": "python {source}/tests/check.py", "test_requires": ["checker"]}
    (builder.home / "calc.toml").write_text(tomli_w.dumps(recipe | {"patches": [patch]}))
    builder.configure(recipes=["calc.toml"])
    broken = builder.build("calc", status=1)["calc"]
    assert (broken["cause"], broken["tested"]) == ("tests-failed", None)
    assert "sums are wrong" in broken["detail"]
    assert not list(builder.data.rglob("*.whl"))

    (builder.home / "calc.toml").write_text("")
    assert builder.build("calc")["calc"]["tested"] == "import"
    offline = "test ! -e /sys/class/net/eth0 && ! command -v gcc && " + recipe["test_command"]
    tested = builder.build("calc", "--test-command", offline, "--test-requires", "checker")["calc"]
    assert (tested["tested"], tested["reused"], compilations(builder, "calc")) == ("tests", True, 2)
    assert record_of(tested).test_run.command == offline
    assert (
        builder.build("calc", "--test-command", "false", status=1)["calc"]["cause"]
        == "tests-failed"
    )
    shipped = builder.build("calc", "-w", "house")["calc"]
    assert shipped["tested"] == "failed" and "exit status 1" in shipped["warnings"][0]
    assert "tested: failed" in (builder.data / "index/project/calc/index.html").read_text()
    assert builder.json("status")["tested"]["failed"] == 1
    again = builder.build("calc", "--test-command", "true")["calc"]
    assert (again["tested"], again["warnings"]) == ("tests", [])


@pytest.mark.extended
def test_a_library_that_is_opened_by_name_is_listed(builder, index):
    index.add(sdist("heavy"))
    text = """import ctypes.util, heavy
if not ctypes.util.find_library("yaml-0"): raise OSError("YAML-0 library not found")
ctypes.CDLL("libpopt.so.0")
try: ctypes.CDLL("libffi.so")
except OSError: raise SystemError("Sorry.") from None"""
    package = module("opener", text, requires=["heavy"])
    assert builder.build(package)["opener"]["apt_runtime"] == []
    result = builder.build(package, "--with-deps")["opener"]
    assert result["tested"] == "import"
    assert result["apt_runtime"] == ["libffi-dev", "libpopt0", "libyaml-0-2"]
    builder("check")


def test_an_optional_module_is_imported_with_the_build_requirement_that_it_needs(builder, index):
    index.add(wheel("binder"))
    code = "files = {'loop/__init__.py': '', 'loop/bound.py': 'import binder'}"
    careless = "files = {'careless.py': 'import binder'}"
    results = builder.build(
        sdist("loop", code=code, build=["binder"]),
        sdist("careless", code=careless, build=["binder"]),
    )
    assert (results["loop"]["tested"], results["careless"]["tested"]) == ("import", "partial")


def test_an_extension_counts_as_imported_when_its_package_loads_it_by_another_name(builder):
    loader = (
        "import os, sys; sys.path.insert(0, os.path.dirname(__file__))\n"
        "package = sys.modules.pop('eye'); import eye as native; sys.modules['eye'] = package"
    )
    refusal = 'if (PyDict_GetItemString(PyImport_GetModuleDict(), "eye")) abort();'
    source = extension("eye").replace("return PyModule_Create", f"{refusal} return PyModule_Create")
    code = f"files = {{'eye/eye.so': files['eye.so'], 'eye/__init__.py': {loader!r}}}"
    result = builder.build(c_sdist("eye", source, code=code))["eye"]
    assert (result["tested"], result["warnings"]) == ("import", [])


@pytest.mark.extended
def test_a_module_that_needs_tkinter_is_imported_with_it(builder):
    window = "try: import tkinter\nexcept ImportError as e: raise ImportError('it failed') from e"
    code = f"files = {{'viewer/__init__.py': '', 'viewer/window.py': {window!r}}}"
    packages = sdist("viewer", code=code), module("widgets", "import tkinter")
    results = builder.build(*packages)
    assert {name: (one["tested"], one["apt_runtime"]) for name, one in results.items()} == {
        "viewer": ("import", []),
        "widgets": ("import", ["python3-tk"]),
    }
