"""Runs a model, or a part of a model, again in order to measure what is wrong with it."""
