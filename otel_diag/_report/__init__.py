"""Answers from the journal: no server is needed."""
