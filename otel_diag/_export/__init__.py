"""Reads the journal as it grows, and delivers its spans.

For each destination, a `Shipper` runs a thread that drives a `Delivery` of the run. That has a `Follower` for each
stream, which makes batches of spans and hands them to a `Transport`.
"""
