"""Remedies that change the model or its example before the capture. Only a trial's process imports the files here.

The program's own model stays as it is, since each remedy changes a copy.
"""
