"""Starts tracing inside the programs that load otel_diag as a plugin."""
