"""The crash-safe record of a run, which is also its export queue. FORMAT.md gives the format."""


class NewerFormat(Exception):
    """Raised for a segment that a later release wrote, in a format that this one cannot read."""
