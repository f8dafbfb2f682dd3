"""How `run` holds its command on Linux and macOS: with signals, and a watcher that has a socket to each Python."""
