"""Lays out and words a report, for a terminal or as Markdown."""
