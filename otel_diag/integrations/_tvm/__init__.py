"""Traces TVM."""
