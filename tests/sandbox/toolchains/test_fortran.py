from pathlib import Path

import pytest

from tests.support.packages import fortran_sdist

pytestmark = pytest.mark.slow


def build(builder, *flags):
    builder.set_recipe("f", apt=["gfortran"])
    return builder.build(fortran_sdist("f"), *flags)["f"]


@pytest.mark.extended
def test_the_native_fortran_passes_its_probe_and_builds(builder):
    assert "native compilers, driver, Fortran, linker" in Path(build(builder)["log"]).read_text()


@pytest.mark.extended
def test_native_and_emulated_fortran_give_the_same_wheel(builder, make_builder, index):
    assert build(builder)["sha256"] == build(make_builder("slow", index), "--no-accel")["sha256"]
