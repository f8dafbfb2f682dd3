"""The graphs of FX, TorchScript and ONNX as nodes that know their line of the model."""
