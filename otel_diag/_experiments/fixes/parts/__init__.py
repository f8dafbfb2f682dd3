"""The code of `fix.py` that is no remedy. `script.py` copies these files, which must not import otel_diag."""
