"""An unchanged script whose model fails in onnxruntime. It knows nothing of otel_diag."""

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper


def save_model(path, name="lookup", rows=4):
    table = numpy_helper.from_array(np.zeros((rows, 2), np.float32), "table")
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"], name),
        helper.make_node("Relu", ["rows"], ["y"], "act"),
    ]
    ids = helper.make_tensor_value_info("ids", TensorProto.INT64, ["n"])
    graph = helper.make_graph(
        nodes, "net", [ids], [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)], [table]
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    with open(path, "wb") as file:
        file.write(model.SerializeToString())


def main():
    save_model("net.onnx")
    onnxruntime.InferenceSession("net.onnx").run(None, {"ids": np.array([9])})


if __name__ == "__main__":
    main()
