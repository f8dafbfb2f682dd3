"""Traces `torch.export`, and explains a failed capture for the tools that build on it."""
