"""Cython's files and setuptools' extensions are worked on together, with the same result."""

import pytest

from tests.support.packages import cython_sdist, extension, setuptools_sdist

pytestmark = pytest.mark.slow


def test_cython_gives_the_same_wheel_with_one_job(make_builder):
    package = cython_sdist("cy", "def f(): return 1", "def g(): return [n for n in 'abc']")
    together, alone = make_builder("together"), make_builder("alone", recipes=["cy.toml"])
    (alone.home / "cy.toml").write_text("jobs = 1")
    result = together.build(package)["cy"]
    assert (result["tested"], result["sha256"]) == ("import", alone.build(package)["cy"]["sha256"])


@pytest.mark.extended
def test_an_error_of_cythons_is_reported_with_or_without_native_tools(real):
    real.build(cython_sdist("bad", "x = 1", "def ("), status=1)
    assert "CompileError: bad1.pyx" in real("logs", "bad").stdout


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
