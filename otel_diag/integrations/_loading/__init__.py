"""Chooses the integrations, installs them, and keeps their errors from the program."""
