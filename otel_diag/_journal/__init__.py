"""The crash-safe record of a run, which is also its export queue. docs/journal.md gives the format."""
