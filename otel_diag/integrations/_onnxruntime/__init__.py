"""Traces onnxruntime."""
