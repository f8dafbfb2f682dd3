"""What all other packages build on. Nothing here knows spans, settings or the journal."""
