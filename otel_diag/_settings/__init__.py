"""Reads otel_diag's settings from `configure()`, the environment and the parent process."""
