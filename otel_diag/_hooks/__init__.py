"""Ways to get between a program and its functions: wrappers, patches and import hooks. Nothing here knows spans."""
