import itertools
import sys
from types import SimpleNamespace

import pytest

from otel_diag._journal import records as r
from otel_diag._journal import writer as writer_module
from otel_diag._journal.reader import Reader


def site(number):
    return SimpleNamespace(id=number, record=r.Site(number, f"site {number}", {}, []))


def event(name, size=0):
    return r.Event(b"span-id!", 0, name, {"text": "x" * size})


def interrupt_at_instruction(number, handler, work):
    """Calls `handler` before one instruction of the writer, as a signal can. Says whether `work` got that far."""
    instructions = itertools.count()

    def trace(frame, what, _):
        if frame.f_code.co_filename != writer_module.__file__:
            return None
        frame.f_trace_opcodes = True
        if what == "opcode" and next(instructions) == number:
            handler()
        return trace

    previous = sys.gettrace()
    sys._getframe().f_trace_opcodes = True  # Python 3.12 gives no such events unless a frame has asked beforehand.
    sys.settrace(trace)
    try:
        work()
    finally:
        sys.settrace(previous)
    return next(instructions) > number


@pytest.mark.parametrize("size", [0, 9000], ids=["a new site", "a new segment"])
def test_a_signal_handler_that_writes_at_any_instruction_keeps_its_records_in_order(size, tmp_path):
    for instruction in itertools.count():
        run = tmp_path / str(instruction) / "runs" / "run"
        writer = writer_module.Writer(str(run), r.ProcessInfo(), 1 << 20, 0, lambda: None)

        def handler(writer=writer):
            writer.write(event("start"), site(2))
            writer.write(event("end"))

        def work(writer=writer):
            writer.write(event("interrupted", size), site(1))

        was_interrupted = interrupt_at_instruction(instruction, handler, work)
        writer.close()
        if not was_interrupted:
            break
        names = [record.name for record in Reader(writer.stream).records() if type(record) is r.Event]
        assert names in (["interrupted", "start", "end"], ["start", "end", "interrupted"]), instruction
    assert instruction > 50
