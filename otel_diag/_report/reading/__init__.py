"""Finds a run and reads its spans from the journal."""
