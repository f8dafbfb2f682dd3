"""Follows the journal and delivers its spans."""
