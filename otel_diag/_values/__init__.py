"""Turns any object into a small, safe attribute value."""

Scalar = str | int | float | bool
Value = Scalar | list[Scalar]
Attributes = dict[str, Value]

HIDDEN = "<redacted>"
