"""Paddle SOT compiles this function again when a dictionary's entry changes."""

import paddle


@paddle.jit.to_static(full_graph=False, backend=None)
def scale(x, config):
    return x * 2 if config["depth"] == "deep" else x + 1


for depth in ("deep", "flat"):
    scale(paddle.ones([2]), {"depth": depth})
