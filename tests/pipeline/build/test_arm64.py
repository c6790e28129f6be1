import zipfile

import pytest
from elftools.elf.elffile import ELFFile

from tests.support.packages import c_sdist, extension
from tests.support.running import on_board, record_of

pytestmark = pytest.mark.slow
FEATURES = """
#if !defined(__ARM_FEATURE_CRC32) || defined(__ARM_FEATURE_CRYPTO) || defined(__ARM_FEATURE_ATOMICS)
#error this is not a Pi 3
#endif
"""


@pytest.mark.long
def test_a_wheel_suits_a_pi_3_and_a_pi_5_whatever_its_build_asks_for(builder):
    source = extension("wide", "return PyLong_FromLong(sizeof(long));", FEATURES)
    package = c_sdist("wide", source, ["-mcpu=native", "-Wl,-z,max-page-size=4096"])
    each_core_is_an_a53 = 'test "$(grep -c "part.*0xd03" /proc/cpuinfo)" -ge "$(nproc)"'
    flags = ("--target", "trixie-arm64", "--test-command", each_core_is_an_a53)
    result = builder.build(package, *flags)["wide"]
    assert result["wheel"].endswith("/wide-1.0-py3-none-linux_aarch64.whl")
    assert record_of(result).lock.target.architecture.machine == "aarch64"
    assert "with native compilers, driver, linker, Python, shell" in builder.last_log()
    with zipfile.ZipFile(result["wheel"]).open("wide.so") as file:
        assert min(one["p_align"] for one in ELFFile(file).iter_segments("PT_LOAD")) >= 16 << 10
    script = (
        "cd /tmp; python3 -m zipfile -e /w.whl .; python3 -c 'import wide; print(wide.answer())'"
    )
    assert on_board(builder.image("trixie-arm64"), script, {"/w.whl": result["wheel"]}) == "8\n"
