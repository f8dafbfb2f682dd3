"""Records every kind of span, event and attribute. With an argument it is the "after" of a diff, and then crashes."""

import enum
import os
import signal
import sys
import time

import numpy

import otel_diag
from otel_diag import infra, logger

IS_AFTER = len(sys.argv) > 1
RULE = infra.Rule("R1", "rule", "message")


class Code(enum.Enum):
    UNSUPPORTED = 7


class Tag(infra.Tag):
    SLOW = 1


@otel_diag.step
def select_kernel(op):
    if op == "LRN":
        raise ValueError("no kernel")
    if op == "Crash":
        os.kill(os.getpid(), signal.SIGKILL)
    return op


@otel_diag.traced
def lower(op, weight):
    return select_kernel(op)


@otel_diag.traced
def slow_in_the_second_run():
    time.sleep(0.6 if IS_AFTER else 0)


def convert(number, op, inputs, outputs, weight, fails=False):
    place = {"name": op.lower(), "module": f"layers.{op}", "source": "model.py:3"}
    with otel_diag.node(number, op=op, inputs=inputs, outputs=outputs, **place) as node:
        node.log("warning", "approximated", Code.UNSUPPORTED)
        if fails:
            node.fail("cannot convert", Code.UNSUPPORTED)
        else:
            lower(op, weight)


def diagnose():
    context = infra.DiagnosticContext("converter", "1")

    @otel_diag.diagnose_call(lambda: context, RULE)
    def run_pass():
        diagnostic = context.inflight_diagnostic()
        diagnostic.level = infra.Level.WARNING
        diagnostic.with_additional_message("details")
        context.diagnose(RULE, infra.Level.NOTE, "a note", tags=[Tag.SLOW])

    with context:
        run_pass()


weight = numpy.zeros((2, 3 if IS_AFTER else 2), "float32")
with otel_diag.span("convert", kind="compile", opset=17), otel_diag.origins(model={"weight": weight}):
    convert(0, "Conv", ["x"], ["a"], weight)
    convert(1, "Relu", ["a"], ["b"], weight, fails=not IS_AFTER)
    try:
        convert(2, "LRN", ["a" if IS_AFTER else "b"], ["c"], weight)
    except ValueError:
        pass
    convert(3, "Pad", ["c"], ["d"], weight, fails=IS_AFTER)
    convert(4, "Added" if IS_AFTER else "Removed", ["d"], ["e"], weight)
    slow_in_the_second_run()
    diagnose()
    with logger.loggingContext(logger.BasicLoggingContext.OPERATOR_CONVERSION):
        logger.i("converted")
    if IS_AFTER:
        convert(5, "Crash", ["e"], ["f"], weight)
