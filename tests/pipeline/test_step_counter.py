"""A long build says how far it has come."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.cli.progress import Progress
from builder.pipeline.log import BuildLog
from builder.pipeline.step_counter import StepCounter

GCC = "  arm-linux-gnueabihf-gcc -fno-strict-overflow -c a.c\n"


@pytest.mark.parametrize(
    ("output", "step"),
    [
        ("  [12/345] Compiling C object a.o\n  a.c:1: warning\n", "step 12 of 345"),
        ("  [ 3/41] Cythonizing a.pyx\n", "Cython file 3 of 41"),
        (f"  [  7%] Building CXX object a.o\n{GCC}", "7%"),
        ("     Compiling libc v0.2.1\n     Compiling pyo3-ffi v0.22.0\n", "crate 2"),
        (f"  [1/1] Cythonizing a.pyx\n{GCC}  building 'b' extension\n{GCC}", "compiler run 2"),
    ],
)
def test_each_build_systems_count_is_shown(tmp_path, output, step):
    shown = []
    with BuildLog(tmp_path / "log", shown.append) as log:
        log.sink(1 << 20, StepCounter())(output.encode())
    assert shown == [f"building: {step}"]


@given(st.lists(st.integers(0, 400)))
def test_the_count_is_the_same_however_the_output_is_cut(cuts):
    output = f"{GCC}{'x' * 250} [9/9] \x1b[2J\n{GCC}".encode()
    edges, counter = [0, *sorted(cuts), len(output)], StepCounter()
    steps = [counter.read(output[start:end]) for start, end in itertools.pairwise(edges)]
    assert list(filter(None, steps))[-1] == "building: compiler run 2"


def test_plain_lines_give_the_count_once_a_minute(capsys):
    times = iter([0, 30, 61, 90, 130])
    progress = Progress(clock=lambda: next(times))
    progress.show("x", "build")
    for step in range(1, 5):
        progress.show("x", f"building: step {step} of 4")
    assert capsys.readouterr().err.splitlines() == [
        "x: building",
        "x: building: step 2 of 4, 1 min so far",
        "x: building: step 4 of 4, 2 min so far",
    ]
