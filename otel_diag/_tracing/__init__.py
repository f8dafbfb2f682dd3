"""Tracing in this process: its configuration, its state, and the ways in for the public APIs."""
