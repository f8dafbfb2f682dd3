"""Reads the journal as it grows, and delivers its spans.

For each destination, a `Shipper` runs a thread that drives a `Delivery` of the run. That has a `Follower` for each
stream. The followers fill one batch, which a `BatchSender` hands to a `Transport`.
"""
