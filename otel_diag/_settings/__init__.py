"""Environment variables and their value grammar."""
