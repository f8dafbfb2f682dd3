"""Writes a standalone script for a failed node, and tries it. It needs neither torch nor onnx itself."""


class CannotReproduce(Exception):
    """The message says why, in words for the user."""
