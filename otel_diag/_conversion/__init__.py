"""One model that a tool is converting: its spans, its findings and the artifacts that it produces."""
