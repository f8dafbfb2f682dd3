"""`otel-diag zoo`: the conversions of many runs."""
