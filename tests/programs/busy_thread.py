"""A thread whose stack changes all the time, which is when it is unsafe to read from another thread."""

import threading


def descend(depth):
    return descend(depth - 1) if depth else sum(number for number in range(3))


def keep_busy(has_started):
    has_started.set()
    while True:
        # Python takes more memory for so deep a stack, and gives it back on the way up.
        for depth in (3, 900):
            descend(depth)


def start():
    has_started = threading.Event()
    thread = threading.Thread(target=keep_busy, args=[has_started], daemon=True)
    thread.start()
    has_started.wait()
    return thread
