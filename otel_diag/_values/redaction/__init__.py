"""Hides secrets. `redactor.py` applies the rules of the other files."""
