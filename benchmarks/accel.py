"""Holds accelerated wheels to the same SHA-256 as fully emulated ones. Arguments name targets."""

import sys
import tempfile
from pathlib import Path

from builder.model.record import Record
from tests.support import packages
from tests.support.running import Builder

ON_BOOKWORM = (
    "flexgen==0.1.2",
    "markupsafe==3.0.2",
    "ujson==5.10.0",
    "msgpack==1.1.0",
    "psutil==6.1.1",
    "pylibsrtp==0.10.0",  # cffi
    "pycairo==1.27.0",  # meson
    "mapbox-earcut==1.0.3",  # CMake
    "bcrypt==4.2.1",  # setuptools-rust
)
LTO = packages.setuptools_sdist(
    "lto",
    "ext_modules=[Extension('lto', ['m.cpp'], [pybind11.get_include()],"
    " extra_compile_args=['-flto', '-fvisibility=hidden'], extra_link_args=['-flto'])]",
    {
        "pyproject.toml": '[build-system]\nrequires = ["setuptools", "pybind11"]\n',
        "m.cpp": "#include <pybind11/pybind11.h>\n"
        'PYBIND11_MODULE(lto, m) { m.def("add", [](int a, int b) { return a + b; }); }\n',
    },
    preamble="import pybind11",
)


ON_EVERY_TARGET = (
    "kiwisolver==1.4.7",
    "frozenlist==1.5.0",  # Cython, with profiling
    LTO,
    packages.cython_sdist("cy", "def f(): return 1", "def g(): return [n for n in 'abc']"),
    packages.fortran_sdist("fortran"),
    packages.rust_sdist("rusty"),
)


def main():
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fortran.toml").write_text('apt = ["gfortran"]')
        for target in sys.argv[1:] or ("bookworm", "bullseye", "trixie"):
            things = [*ON_EVERY_TARGET, *(ON_BOOKWORM if target == "bookworm" else ())]
            settings = {"targets": [target], "recipes": [folder]}
            fast = Builder(Path(folder, "fast"), **settings).build(*things)
            slow = Builder(Path(folder, "slow"), **settings).build(*things, "--no-accel")
            for name in fast:
                pair = [
                    Record.model_validate_json(Path(r[name]["record"]).read_text())
                    for r in (fast, slow)
                ]
                assert [bool(record.built.native_tools) for record in pair] == [True, False]
                verdicts.append(pair[0].sha256 == pair[1].sha256)
                print(
                    "same   " if verdicts[-1] else "DIFFERS",
                    target,
                    name,
                    pair[0].sha256[:16],
                    flush=True,
                )
    print(f"{sum(verdicts)} of {len(verdicts)} are the same")
    return not all(verdicts)


if __name__ == "__main__":
    sys.exit(main())
