"""Works out what went wrong in a run. All reports count failures through `scan.py`."""
