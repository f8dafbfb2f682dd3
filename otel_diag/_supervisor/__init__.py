"""The work of `otel-diag run`: it starts a command, passes signals on, and records how that command ended."""
