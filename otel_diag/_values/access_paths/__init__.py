"""Finds the expression by which a user would reach a value, such as `model.layers[0].weight`."""
