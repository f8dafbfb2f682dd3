"""Finds the nodes that cause a failure, by converting parts of the graph again.

- `offers.py` runs in the program. It offers the failure of a call that `../repeatable.py` has noted.
- `helpers.py` starts a helper process that has the program's model, as `forked.py` or `spawned.py` does it.
- `server.py` is the helper. It keeps a `worker.py` process, which does the trials.
- `search.py` chooses the trials and records the answer. It runs in `otel-diag run`, once the command has ended.

These speak the JSON of `messages.py`, so that nothing else depends on how a helper is started.
"""
