"""A script that computes a node's real inputs from those of its model: node_inputs.py MODEL GIVEN RESULT NAME...

It runs in the Python of the conversion, and so imports nothing of otel_diag. Weights are left out of the result.
"""

import sys
from typing import Any

_ORIGINAL_NAME = "pkg.torch.onnx.original_node_name"


def _names_read_by(node: Any) -> set[str]:
    graphs = [graph for each in node.attribute for graph in ([each.g] if each.HasField("g") else each.graphs)]
    return {*node.input, *(name for graph in graphs for inner in graph.node for name in _names_read_by(inner))}


def main(model_file: str, given_file: str, result_file: str, *wanted: str) -> None:
    import numpy
    import onnx
    import onnxruntime

    model = onnx.load(model_file)
    graph = model.graph
    given = dict(numpy.load(given_file))
    takes = {each.name for each in graph.input} - {each.name for each in graph.initializer}
    if set(given) != takes:
        expected = f"the model takes {', '.join(sorted(takes))}, and the node {', '.join(wanted)}"
        sys.exit(f"it has {', '.join(given)}, but {expected}")

    # torch keeps the name that an input or an output had in its own graph.
    renamed = {
        entry.value: each.name
        for each in (*graph.input, *graph.output)
        for entry in getattr(each, "metadata_props", ())
        if entry.key == _ORIGINAL_NAME
    }
    variable = set(given)
    for node in graph.node:
        if variable & _names_read_by(node):
            variable.update(node.output)
    names = {name: renamed.get(name, name) for name in wanted if renamed.get(name, name) in variable}
    computed = sorted(set(names.values()) - set(given))

    # Only what leads to those values stays, so the node that fails is gone.
    needed = set(computed)
    for position, node in reversed(list(enumerate(graph.node))):
        if needed.intersection(node.output):
            needed |= _names_read_by(node)
        else:
            del graph.node[position]
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in computed)
    if computed:
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        given |= zip(computed, session.run(computed, given), strict=True)
    if not names:
        sys.exit("the model's file no longer has any of the node's inputs, since the optimiser has merged them")
    numpy.savez(result_file, **{name: given[source] for name, source in names.items()})


if __name__ == "__main__":
    main(*sys.argv[1:])
