"""Traces litert-torch."""
