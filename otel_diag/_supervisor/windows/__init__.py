"""How `run` holds its command on Windows: in a job object, with a file from each Python."""
