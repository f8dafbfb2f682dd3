"""`otel-diag diff`: what changed between two runs."""
