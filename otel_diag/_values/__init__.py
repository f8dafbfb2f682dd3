"""Turns any object into a small, safe attribute value."""

Scalar = str | int | float | bool
Value = Scalar | list[Scalar]
Attributes = dict[str, Value]

# This is recorded in place of a secret.
HIDDEN = "<redacted>"
