"""What a container sends may be forged, cut or garbled."""

import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from builder.model import Limits
from builder.sandbox.engine import LimitReached
from builder.sandbox.replies import Finished, ImportAnswer, Requires
from builder.sandbox.scripts import Receiver


def line(kind, **fields):
    return json.dumps([kind, fields]).encode() + b"\n"


def sent(name, data, size=None):
    return line("SentFile", name=name, size=size or len(data), is_compile_cache=False) + data


def receive(stream, chunk=1 << 20):
    output = io.BytesIO()
    receiver = Receiver(output, io.BytesIO(), Limits(wheel=2000), lambda message: None)
    for start in range(0, len(stream), chunk):
        receiver(stream[start : start + chunk])
    return receiver.reply, output.getvalue()


@given(st.binary(min_size=1, max_size=200), st.integers(1, 50))
def test_messages_and_a_file_arrive_however_the_stream_is_cut(data, chunk):
    reply, file = receive(line("Requires", lines=["a"]) + sent("x", data) + line("Finished"), chunk)
    assert (reply.messages, reply.filename, file) == (
        [Requires(lines=("a",)), Finished()],
        "x",
        data,
    )


@pytest.mark.parametrize(
    "noise",
    [b"text", b"1", b"{}", b"[[], {}]", b'["Requires", []]', b"[" * 100_000, b"\xff"],
    ids=lambda noise: repr(noise[:20]),
)
def test_a_line_that_is_no_message_is_passed_over(noise):
    wrong = line("Model") + line("Requires", lines=7) + line("MissingCrate", name="../x")
    assert receive(noise + b"\n" + wrong + line("Finished"))[0].messages == [Finished()]


def test_an_error_that_is_not_valid_unicode_is_still_an_answer():
    reply, _ = receive(line("ImportAnswer", result="noted", detail="caf\udce9"))
    assert reply.one(ImportAnswer).result == "noted"


@pytest.mark.parametrize("stream", [sent("a", b"1") + sent("b", b"2"), sent("a", b"", 2001)])
def test_a_second_file_or_a_large_one_stops_the_container(stream):
    with pytest.raises(LimitReached):
        receive(stream)
