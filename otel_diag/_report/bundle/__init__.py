"""`otel-diag bundle`: a run in one file, to pass on."""
