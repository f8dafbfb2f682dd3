"""Reports on a run, made from its journal alone. `scan.py` reads what went wrong, and `index.py` the whole tree."""
