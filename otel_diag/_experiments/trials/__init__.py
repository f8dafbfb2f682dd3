"""Finds the nodes that cause a failure, by converting parts of the graph again.

- `offers.py` runs in the program. It offers the failure of a call that `../repeatable.py` has noted.
- `server.py` is a helper process that has the program's model. It keeps a `worker.py` process, which does the trials.
- `search.py` chooses the trials and records the answer. It runs in `otel-diag run`, once the command has ended.

These speak the JSON of `messages.py`, so that only `server.py` depends on how a helper is started.
"""
