"""Converts a model of 60 nodes. The argument is the model's name, which also says how the conversion goes."""

import ctypes
import sys
import time

import otel_diag

OPS = [*["Conv", "Relu"] * 24, "LRN", "Softmax", *["Gemm"] * 10]
model = sys.argv[1]


@otel_diag.traced
def lower(op):
    if (model, op) == ("softmax_raises", "Softmax"):
        raise ValueError("axis 3 is out of range")
    if (model, op) == ("lrn_crashes", "LRN"):
        ctypes.string_at(0)
    if (model, op) == ("lrn_hangs", "LRN"):
        print("hanging", flush=True)
        time.sleep(600)


with otel_diag.span(f"{model}.onnx", kind="compile"):
    for index, op in enumerate(OPS):
        facts = {"name": f"n{index}", "source": f"model.py:{index + 100}"}
        with otel_diag.node(index, op=op, inputs=[f"v{index}"], outputs=[f"v{index + 1}"], **facts) as node:
            if (model, op) == ("lrn_fails", "LRN"):
                node.fail("LRN has no NumPy implementation", code="UNSUPPORTED_OPERATOR")
            if (model, op) == ("lrn_warns", "LRN"):
                node.log("warning", "LRN is only approximated", code="UNSUPPORTED_OPERATOR")
            lower(op)
if model == "saving_raises":
    raise OSError("the model cannot be saved")
