"""Traces onnx, and reads the errors and logs of the ONNX tools."""
