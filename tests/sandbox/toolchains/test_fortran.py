from pathlib import Path

import pytest

from tests.support.packages import fortran_sdist

pytestmark = pytest.mark.slow


def test_native_and_emulated_fortran_give_the_same_wheel(make_builder, index, tmp_path):
    (tmp_path / "f.toml").write_text('apt = ["gfortran"]')
    settings = {"recipes": [str(tmp_path / "f.toml")], "targets": ["trixie"]}
    fast = make_builder("fast", index, **settings).build(fortran_sdist("f"))["f"]
    slow = make_builder("slow", index, **settings).build(fortran_sdist("f"), "--no-accel")["f"]
    assert "native compilers, Fortran, linker" in Path(fast["log"]).read_text()
    assert fast["sha256"] == slow["sha256"]
