"""Searches for changes that make a broken conversion work, and writes them as `fix.py`.

- In the program, each conversion is noted as a `Job`, and `offer.py` leaves a helper that has the models.
- In `otel-diag run`, once the command has ended, `attempt.py` has `search.py` or `precision.py` choose the trials. It
  records the result, and has `script.py` write it.
- In the helper, `worker.py` answers. `pipeline.py` repeats a conversion, and `calls.py` cuts a model into its calls.
- A remedy is Python code, and a trial runs the very code that `fix.py` gets. The remedies are in `rewrites/`, in
  `setup/`, and in the `remedies.py` of each integration. `parts/` has the other code of `fix.py`.
"""
