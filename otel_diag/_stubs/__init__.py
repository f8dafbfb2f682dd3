"""Writes `.pyi` files for modules and classes, from what they are at run time."""
