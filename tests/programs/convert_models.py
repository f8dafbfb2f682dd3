"""Converts made-up models. Each argument is `NAME:OP,OP...`, and an op in capitals is unsupported."""

import ctypes
import sys
import time

import otel_diag


def convert(ops):
    for index, op in enumerate(ops):
        with otel_diag.node(index, op=op, module=f"net.{op}", inputs=[f"v{index}"], outputs=[f"v{index + 1}"]) as node:
            if op == "crash":
                ctypes.string_at(0)
            elif op == "hang":
                time.sleep(60)
            elif op == "interrupt":
                raise KeyboardInterrupt
            elif op == "odd":
                node.log("warning", "converted roughly", code="UNSUPPORTED_OPERATOR")
            elif op.isupper():
                node.fail(f"no converter for {op}", code="UNSUPPORTED_OPERATOR")


for argument in sys.argv[1:]:
    name, _, ops = argument.partition(":")
    if name == "raise":
        raise ValueError(ops)
    with otel_diag.span(name, kind="compile"):
        convert(ops.split(","))
