"""Cython's files and setuptools' extensions are worked on together, with the same result."""

import pytest

from tests.support.packages import cython_sdist, extension, setuptools_sdist
from tests.support.running import record_of

pytestmark = pytest.mark.slow


TWO_FILES = cython_sdist("cy", "def f(): return 1", "def g(): return [n for n in 'abc']")


@pytest.mark.extended
def test_cython_translates_several_files(real):
    imports = record_of(real.build(TWO_FILES)["cy"]).imports
    assert [(one.module, one.result) for one in imports] == [("cy0", "ok"), ("cy1", "ok")]


@pytest.mark.extended
def test_cython_gives_the_same_wheel_with_one_job(real, make_builder):
    alone = make_builder("alone")
    alone.set_recipe("cy", jobs=1)
    assert real.build(TWO_FILES)["cy"]["sha256"] == alone.build(TWO_FILES)["cy"]["sha256"]


@pytest.mark.extended
def test_an_error_of_cythons_is_reported_with_or_without_native_tools(real):
    real.build(cython_sdist("bad", "x = 1", "def ("), status=1)
    assert "CompileError: bad1.pyx" in real("logs", "bad").stdout


@pytest.mark.extended
def test_an_extension_that_needs_another_is_still_built_after_it(builder):
    """Linking a writes the file that b includes."""
    sources = {
        "a.c": extension("a"),
        "b.c": extension("b", head='#if !__has_include("map")\n#error\n#endif'),
    }
    listed = "Extension('a', ['a.c'], extra_link_args=['-Wl,-Map=map']), Extension('b', ['b.c'])"
    result = builder.build(setuptools_sdist("ab", f"ext_modules=[{listed}]", sources))["ab"]
    assert (result["tested"], result["warnings"]) == ("import", [])
    assert "#error" not in builder("logs", "ab").stdout
