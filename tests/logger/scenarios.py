"""Runs fixed and generated scenarios against NXP's logger or ours, printing all that can be observed."""

import contextlib
import enum
import inspect
import pickle
import random
import re
import sys
import sysconfig
import types

if sys.argv[1] == "original":  # By path: importing its package would import torch.
    logger = sys.modules["original"] = types.ModuleType("original")
    logger.__file__ = f"{sysconfig.get_path('purelib')}/executorch/backends/nxp/backend/ir/logger.py"
    with open(logger.__file__) as file:
        exec(file.read(), vars(logger))
else:
    from otel_diag import logger

Own = enum.Enum("Own", {"MINE": "mine"})
NAMES = (
    "Style MessageImportance Message Code Error LoggingContext BasicLoggingContext NodeLoggingContext ConversionLog "
    "loggingContext d i w e expect_type require_type internal_assert"
)


def fixed():
    for name in NAMES.split():
        value = getattr(logger, name)
        members = {key: getattr(value, key) for key in dir(value) if key[0] != "_" and name != "Error"}
        for key, member in members.items():
            if name == "Message":
                member = re.findall(r"--[\w-]+", member)
            print(name, key, list(inspect.signature(member).parameters) if inspect.isroutine(member) else repr(member))
        if inspect.isfunction(value) or name in ("Error", "loggingContext", "LoggingContext"):
            print(name, [(each.name, each.default) for each in inspect.signature(value).parameters.values()])
    error = pickle.loads(pickle.dumps(logger.Error(logger.Code.INVALID_TYPE, "m", KeyError("k"))))
    print(
        logger.MIN_OUTPUT_IMPORTANCE, error, repr(error), error.args, vars(error), logger.NodeLoggingContext(3).node_id
    )


def block(chance, depth):
    for _ in range(chance.randint(1, 4)):
        try:
            act(chance, depth)
        except logger.Error as error:
            print("caught", error.error_code, error.msg, repr(error.exception))
            if depth and chance.random() < 0.3:
                raise


def act(chance, depth):
    message, log, pick = (
        chance.choice(["text", "", f"{logger.Style.red}é{logger.Style.end}"]),
        logger.conversion_log,
        chance.random(),
    )
    if pick < 0.35 and depth < 4:
        basic = logger.BasicLoggingContext
        contexts = [
            basic.GLOBAL,
            basic.ONNX_PARSER,
            logger.LoggingContext("own"),
            logger.NodeLoggingContext(chance.randrange(3)),
        ]
        with contextlib.ExitStack() as stack:
            if pick < 0.05:
                log.append_context(chance.choice(contexts))
                stack.callback(log.pop_last_context)
            else:
                print(stack.enter_context(logger.loggingContext(chance.choice(contexts))))
            block(chance, depth + 1)
    elif pick < 0.45:
        logger.MIN_OUTPUT_IMPORTANCE = chance.choice(list(logger.MessageImportance))
    elif pick < 0.7:
        chance.choice([logger.d, logger.i, logger.w])(chance.choice([message, 3]))
    elif pick < 0.8:
        logger.e(chance.choice([*logger.Code, Own.MINE]), message, chance.choice([None, KeyError("k")]))
    elif pick < 0.9:
        chance.choice([logger.expect_type, logger.require_type])(chance.choice([1, True, "s"]), int, message)
    elif pick < 0.95:
        logger.internal_assert(chance.random() < 0.5, message)
    elif depth == 0:
        log.reset()
    node = chance.randrange(3)
    print(log.get_node_error_code(node), log.get_node_error_message(node))
    print(sorted((name, entries) for name, entries in log.get_logs().items() if entries))


fixed()
for seed in range(int(sys.argv[2])):
    block(random.Random(seed), 0)
