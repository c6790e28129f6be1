"""Whatever runs natively, a project's own code gets the answers of the target."""

import json
import zipfile
from pathlib import Path

import pytest

from tests.support.packages import c_sdist, extension, sdist, setuptools_sdist
from tests.support.running import record_of
from tests.support.targets import EVERY_TARGET

pytestmark = pytest.mark.slow

PLACES = ("hook", "meson", "script", "setup")
FILES = {
    "questions.py": Path(__file__).with_name("questions.py").read_text(),
    "seen/__init__.py": "",
    "pyproject.toml": """[build-system]
        requires = ["setuptools", "wheel", "meson"]
        build-backend = "backend"
        backend-path = ["."]
        """,
    "meson.build": """project('asker')
        run_command(find_program('questions.py'), 'meson', check: true)
        assert(host_machine.cpu() == 'armv7l' and build_machine.cpu_family() == 'arm')
        """,
    "backend.py": """
import subprocess, questions
def build_wheel(directory, *_):
    questions.ask("hook")
    subprocess.run(["meson", "setup", "--backend=none", "/tmp/meson"], check=True)
    import setuptools.build_meta
    return setuptools.build_meta.build_wheel(directory)
""",
}
FILES["questions.py"] = "#!/usr/bin/env python3\n" + FILES["questions.py"]
SETUP = """import questions, subprocess, sys
questions.ask("setup")
subprocess.run([sys.executable, "questions.py", "script"], check=True)"""


def answers_of(result):
    with zipfile.ZipFile(result["wheel"]) as wheel:
        return {place: json.loads(wheel.read(f"seen/{place}.json")) for place in PLACES}


@pytest.mark.parametrize("target", EVERY_TARGET)
def test_every_answer_is_that_of_a_build_with_no_native_tool(make_builder, target):
    arguments = "packages=['seen'], package_data={'seen': ['*.json']}"
    package = setuptools_sdist("asker", arguments, FILES, SETUP)
    fast = make_builder("fast", targets=[target]).build(package)["asker"]
    slow = make_builder("slow", targets=[target]).build(package, "--no-accel")["asker"]
    log = Path(fast["log"]).read_text()
    assert "native compilers, driver, linker, Python, shell," in log
    assert "attempt 2" not in log and "starting again" not in log

    answers = answers_of(fast)
    assert answers == answers_of(slow)
    for seen in answers.values():
        assert (seen["struct"], seen["O_DIRECTORY"], seen["sum"][-1]) == (16, 16384, "2")
        assert (seen["time_t"], seen["gmtime"]) == ((8, 2038) if target == "trixie" else (4, None))
        assert seen["libraries"] == ["/usr/lib/arm-linux-gnueabihf", "/lib/ld-linux-armhf.so.3"]
        assert len(seen["constants"]) > 2000
    assert answers["hook"]["commands"][:2] == [
        "arm-unknown-linux-gnueabihf\n",
        "arm linux-gnueabihf arm-unknown-linux-gnueabihf\n0\n",
    ]


def test_a_build_that_suits_itself_to_the_processor_compiles_for_older_boards(builder):
    too_new = "defined(__ARM_NEON) || defined(__ARM_FEATURE_IDIV) || __ARM_ARCH != 7"
    source = extension("own", "Py_RETURN_NONE;", f"#if {too_new}\n#error\n#endif\n")
    questions = [
        "grep -q vfpv3 /proc/cpuinfo && ! grep -E 'vfpv4|idiv' /proc/cpuinfo",
        "! /usr/bin/gcc -march=native -dM -E - </dev/null | grep __ARM_NEON",
        # AT_HWCAP has no VFPv4 or division either.
        "python -c 'import ctypes; assert not ctypes.CDLL(None).getauxval(16) & 0x70000'",
    ]
    builder.set_recipe("own", before_build=questions)
    result = builder.build(c_sdist("own", source, ["-mcpu=native", "-Werror", "-flto"]))["own"]
    assert result["tested"] == "import"
    assert not record_of(result).repairs


@pytest.mark.extended
def test_a_flag_for_another_processor_is_dropped_if_the_build_fails_with_it(builder):
    generate = """
        subprocess.run(["gcc", "-mcpu=cortex-a7", "divide.c", "-o", "divide"], check=True)
        subprocess.run(["./divide"], check=True)
    """
    divide = "int main(int count, char **words) { volatile int one = 1; return one / count - 1; }"
    results = builder.build(
        c_sdist("older", extension("older"), ["-march=armv6zk", "-mfpu=vfp"]),
        sdist("newer", code=generate, files={"divide.c": divide}),
    )
    for name in ("older", "newer"):
        assert [text.split()[1] for text in record_of(results[name]).repairs] == ["drop_flags"]
