"""`otel-diag show`: a run as a tree."""
