"""`otel-diag summary`: what went wrong in a run, as data and as a page."""
