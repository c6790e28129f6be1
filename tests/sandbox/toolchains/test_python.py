import json
import zipfile
from pathlib import Path

import pytest

from tests.support import packages
from tests.support.running import record_of
from tests.support.targets import EVERY_TARGET

pytestmark = pytest.mark.slow

IS_NATIVE = "'_builder_native' in sys.modules"
# Compiles m.so, and defines `child`, which returns what a new Python prints.
PREPARE = """
    import sysconfig
    include = "-I" + sysconfig.get_path("include")
    subprocess.run(["gcc", "-shared", "-fPIC", include, "m.c", "-o", "m.so"], check=True)
    def child(code):
        return subprocess.check_output([sys.executable, "-c", "import sys\\n" + code], text=True)
"""
HIDDEN_IMPORT = "try: import m; print(m.answer())\nexcept ImportError: print('lost')"


def build(builder, code, *options, **more):
    package = packages.sdist("a", code=PREPARE + code, files={"m.c": packages.extension("m")})
    result = builder.build(package, *options, **more)["a"]
    seen = result["wheel"] and json.loads(zipfile.ZipFile(result["wheel"]).read("seen"))
    return result, seen, Path(result["log"]).read_text()


def report(*expressions):
    return f"    import json; files['seen'] = json.dumps([{', '.join(expressions)}])\n"


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_only_a_process_that_needs_the_targets_processor_is_emulated(builder, target):
    children = (
        "import bz2, ctypes, platform, random, ssl; print(platform.machine())",
        HIDDEN_IMPORT,
        "import ctypes; print(ctypes.CDLL('libc.so.6').abs(-3))",
        "import math; print(math.exp(1))",
    )
    calls = (f"child({code + f'{chr(10)}print({IS_NATIVE})'!r}).split()" for code in children)
    code = report(IS_NATIVE, "sysconfig.get_config_var('EXT_SUFFIX')[-23:]", *calls)
    result, seen, log = build(builder, code, "--target", target)
    assert seen == [
        True,
        "-arm-linux-gnueabihf.so",
        ["armv7l", "True"],
        ["42", "False"],
        ["3", "False"],
        ["2.718281828459045", "False"],
    ]
    assert (
        "with native compilers, linker, Python, shell, make," in log and "starting again" not in log
    )
    assert any(deb.path.endswith("_i386.deb") for deb in record_of(result).built.native_tools)


def test_a_backend_that_needs_it_is_started_again_and_its_neighbours_stay_native(builder):
    """The import is in a pool's worker, whose death would leave the backend waiting."""
    code = "    import multiprocessing; multiprocessing.Pool(1).apply(exec, ['import m'])\n"
    code += f"    exec({HIDDEN_IMPORT!r})\n"
    code += report("sys.modules['m'].answer()", IS_NATIVE, f"child({f'print({IS_NATIVE})'!r})")
    _, seen, log = build(builder, code)
    assert seen == [42, False, "True\n"]
    assert "since native Python cannot go on: it imports m" in log


@pytest.mark.extended
def test_what_a_process_has_written_is_never_written_twice(builder):
    late = f"open('lines', 'a', 1).write('once\\n')\n{HIDDEN_IMPORT}"
    _, seen, log = build(builder, report(f"child({late!r})", "open('lines').read()"))
    assert seen == ["42\n", "once\n"]
    assert log.count("starting again") == 2


def test_a_failure_is_tried_again_emulated_and_that_wheel_verifies(builder):
    result, seen, log = build(builder, f"    assert not {IS_NATIVE}\n" + report("1"))
    assert seen == [1] and "attempt 2: emulate all but" in log
    assert record_of(result).lock.recipe.accel
    assert builder.json("verify", "a")[0]["verified"]
