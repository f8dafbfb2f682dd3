"""Rewrites of one call of a torch function, for any converter. Only a trial's process imports the files here.

A rewrite is a function that takes the original function and the call's arguments. It returns the call's result, or
`NotImplemented` for a call that it is not for. Its source goes into `fix.py` with that of the functions that it uses,
and its docstring is the sentence that the report shows.
"""
