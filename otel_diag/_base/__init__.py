"""What all other packages build on. Nothing here knows spans, settings or the journal."""

import os

# A system that has no fork has nothing to call after one.
register_at_fork = getattr(os, "register_at_fork", lambda **callbacks: None)
