"""Cython and meson run on the native Python, unless the project's own code would come with them."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support.packages import sdist
from tests.support.running import record_of

pytestmark = pytest.mark.slow

CODE = """
    import json
    # Each Python lists the modules that it imports, and only the native one has _builder_native.
    def is_native(*command, **variables):
        variables = os.environ | variables | {"PYTHONPROFILEIMPORTTIME": "1"}
        imports = subprocess.run(command, env=variables, capture_output=True, check=True).stderr
        return b"_builder_native" in imports.rpartition(b"imported package")[2]

    seen = {
        "cython": is_native("cython", "--version"),
        "-m cython": is_native(sys.executable, "-m", "cython", "--version"),
        "meson": is_native("meson", "--version"),
        "with a module of the project's": is_native("cython", "--version", PYTHONPATH="own"),
    }

    from Cython.Build import cythonize
    from Cython.Compiler import Nodes, Options
    def translate():
        os.environ["PYTHONPROFILEIMPORTTIME"] = "1"
        with open("said", "w+") as said:
            saved = os.dup(2)
            os.dup2(said.fileno(), 2)
            cythonize("a.pyx", force=True, language_level=3)
            os.dup2(saved, 2)
        has_docstring = 'f, "The secret"' in open("a.c").read()
        return ["_builder_native" in open("said").read(), has_docstring]
    seen["cythonize"] = translate()
    Options.docstrings = False
    seen["with a setting"] = translate()
    try:
        cythonize("bad.pyx", language_level=3)
    except Exception as error:
        seen["error"] = type(error).__name__
    Nodes.Node.is_patched = True
    import _builder_cython
    seen["can go native when patched"] = _builder_cython.is_as_imported()
    files["seen"] = json.dumps(seen)
"""
FILES = {
    "a.pyx": 'def f():\n    """The secret"""\n',
    "bad.pyx": "def (",
    "own/sitecustomize.py": "",
}


def test_the_known_tools_are_native_and_take_the_projects_settings_but_not_its_code(real):
    package = sdist("a", code=CODE, files=FILES, build=["cython", "meson", "setuptools"])
    result = real.build(package)["a"]
    assert json.loads(zipfile.ZipFile(result["wheel"]).read("seen")) == {
        "cython": True,
        "-m cython": True,
        "meson": True,
        "with a module of the project's": False,
        "cythonize": [True, True],
        "with a setting": [True, False],
        "error": "CompileError",
        "can go native when patched": False,
    }


@pytest.mark.extended
def test_code_for_profiling_is_the_same_from_a_64_bit_cython_and_the_targets(real):
    real.build("frozenlist==1.5.0", "--target", "trixie")  # Cython 3.1, with `profile`
    assert real.json("verify", "frozenlist", "--target", "trixie", "--no-accel")[0]["verified"]


@pytest.mark.extended
def test_a_failure_is_tried_again_emulated_and_that_wheel_verifies(builder):
    result = builder.build(sdist("a", code="assert not os.path.exists('/.native/python')"))["a"]
    assert "attempt 2: emulate all but" in Path(result["log"]).read_text()
    assert record_of(result).lock.recipe.accel
    assert builder.json("verify", "a")[0]["verified"]
