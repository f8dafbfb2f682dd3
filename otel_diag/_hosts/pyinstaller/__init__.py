"""Tells PyInstaller, through an entry point, of the modules that otel_diag imports by name."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
