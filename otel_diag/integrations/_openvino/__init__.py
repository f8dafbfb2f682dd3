"""Traces OpenVINO."""
