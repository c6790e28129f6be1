"""The ladder of acceleration: when it steps down, and when it climbs back."""

from types import SimpleNamespace

import pytest

from builder.diagnose.next_attempt import after_attempt, final_attempt
from builder.diagnose.repairs import Evidence
from builder.diagnose.scan import LogScan
from builder.model import Acceleration, Attempt, Checkpoint, Lessons, Recipe, Repair, Suspect
from builder.model.acceleration import step_down
from builder.model.verdict import Verdict
from builder.pipeline.build.native_tools import ToolChooser
from tests.support.published import lock_of, record_for

NONE, COMPILERS, FULL = Acceleration
CRASH = "x.c:3:1: internal compiler error: Segmentation fault"
ODD = "The moon is in the wrong phase."
TOO_SLOW = "It ran past the time limit."
SURE = Repair(description="sure", recipe=Recipe(apt=("ed",)))
GUESS = Repair(description="guess", recipe=Recipe(jobs=1), speculative=True)


def after(state, log, proposal=None, max_repairs=12):
    """Follow an attempt that wrote this log, or that built a wheel if there is none."""
    scan, rung, lock = LogScan(), state.lessons.acceleration, lock_of("a")
    scan.feed(f"\n{log}\n")
    attempt = Attempt(lock=lock, repair=state.next_repair, acceleration=rung)
    ending = {"verdict": scan.verdict()} if log else {"record": record_for(lock)}
    if log == TOO_SLOW:
        ending = {"verdict": Verdict(status="failed", cause="timeout", detail=log)}
    repairer = SimpleNamespace(propose=lambda *_: proposal, reconsider=lambda one, _: one.verdict)
    evidence = Evidence(scan.findings, 1, rung)
    return after_attempt(state, attempt.replace(**ending), evidence, repairer, max_repairs)


def next_try(state):
    return state.next_repair and state.next_repair.description, state.lessons.acceleration


@pytest.mark.parametrize(
    ("used", "suspect", "rung"),
    [
        (FULL, Suspect.TOOLS, COMPILERS),
        (COMPILERS, Suspect.TOOLS, COMPILERS),
        (FULL, Suspect.COMPILERS, NONE),
        (NONE, Suspect.COMPILERS, NONE),
    ],
)
def test_a_step_leaves_out_the_suspect_if_it_ran(used, suspect, rung):
    assert step_down(used, suspect) == rung


@pytest.mark.parametrize(
    ("log", "proposal", "expected"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: 'README'", None, (None, FULL)),
        ("ValueError: Unable to determine if this system is a Raspberry Pi", None, (None, FULL)),
        ("error[E0308]: mismatched types", None, (None, FULL)),
        # A script may have written this file, from a native tool's answers.
        ("m.c:1:1: error: no", None, ("emulate all but the C and C++ compilers", COMPILERS)),
        (ODD, None, ("emulate all but the C and C++ compilers", COMPILERS)),
        (ODD, GUESS, ("emulate all but the C and C++ compilers", COMPILERS)),
        (ODD, SURE, ("sure", FULL)),
        (CRASH, SURE, ("emulate every tool", NONE)),
    ],
)
def test_it_steps_down_only_for_what_a_native_tool_can_cause(log, proposal, expected):
    assert next_try(after(Checkpoint(), log, proposal)) == expected


def test_with_no_native_tool_there_is_no_second_attempt():
    assert not after(Checkpoint(lessons=Lessons(acceleration=NONE)), ODD).needs_attempt


def test_tools_that_were_not_to_blame_are_taken_up_again_and_not_suspected_twice():
    state = after(after(Checkpoint(), ODD, GUESS), ODD, GUESS)
    assert next_try(state) == ("guess", FULL)
    assert next_try(after(state, ODD)) == (None, FULL)
    assert final_attempt(after(state, None)).record.repairs == ("guess",)


def test_a_step_that_helped_lasts_for_the_job_and_stays_out_of_the_lock():
    state = after(after(Checkpoint(), ODD), "ffi.h: No such file or directory", SURE)
    assert next_try(state) == ("sure", COMPILERS)
    assert state.changes == [SURE.recipe]
    repairs = final_attempt(after(state, None)).record.repairs
    assert repairs == ("emulate all but the C and C++ compilers", "sure")


def test_lessons_outlast_an_attempt_and_a_wait():
    lessons = Lessons(emulated=("CMake",), asked=("cython",))
    state = after(Checkpoint(lessons=lessons), ODD, SURE)
    assert Checkpoint.model_validate_json(state.model_dump_json()).lessons == lessons


def test_a_guess_that_does_not_help_leaves_the_first_diagnosis():
    emulated = Checkpoint(lessons=Lessons(acceleration=NONE))
    state = after(after(emulated, ODD, GUESS), "Something else.")
    assert ODD in final_attempt(state).verdict.detail


def test_the_limit_on_repairs_does_not_count_steps_down():
    state = after(Checkpoint(), ODD, SURE, max_repairs=0)
    assert next_try(state) == ("emulate all but the C and C++ compilers", COMPILERS)
    assert not after(state, ODD, SURE, max_repairs=0).needs_attempt


def test_a_guess_is_still_tried_when_emulation_takes_too_long():
    back = after(after(Checkpoint(), ODD, GUESS), TOO_SLOW)
    assert next_try(back) == ("go back to native tools, as emulation takes too long", FULL)
    assert not after(back, TOO_SLOW).needs_attempt
    guessing = after(back, ODD, GUESS)
    assert next_try(guessing) == ("guess", FULL)
    failed = after(guessing, "Something else.")
    assert not failed.needs_attempt and ODD in final_attempt(failed).verdict.detail


def test_a_recipe_without_accel_holds_whatever_the_job_has_learned():
    chooser = ToolChooser([SimpleNamespace(rung=COMPILERS, name="compilers")], None, FULL)
    assert chooser.choose(lock_of("a").replace(recipe=Recipe(accel=False)), Lessons()).rung == NONE
