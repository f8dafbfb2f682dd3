"""Traces both exporters of `torch.onnx.export`."""
