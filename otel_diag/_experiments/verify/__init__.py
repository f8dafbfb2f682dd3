"""Finds the nodes at which a model's numbers go wrong. It knows no spans, and imports numpy, onnx and onnxruntime.

Each node is compared on the same inputs on both sides, so an error is seen where it is added and not where it has
drifted to. A node that differs is a *suspect*. It becomes a *mismatch* if its error alone changes an output.
"""
