"""The attribute keys, span kinds and event names of a trace, each spelt once. The manual says what they hold.

Users search for these in Jaeger and journals store them, so a released value never changes.
"""

from typing import Final

PREFIX: Final = "diag."

# What a span or a step stands for.
KIND: Final = "diag.kind"
KIND_CALL: Final = "call"
KIND_CONTEXT: Final = "context"
KIND_NODE: Final = "node"
KIND_PASS: Final = "pass"
KIND_COMPILE: Final = "compile"
KIND_STEP: Final = "step"
KINDS: Final = (KIND_CALL, KIND_CONTEXT, KIND_NODE, KIND_PASS, KIND_COMPILE, KIND_STEP)

# Calls, steps and blocks. The `code.` keys are OpenTelemetry's own.
FUNCTION_NAME: Final = "code.function.name"
FILE_PATH: Final = "code.file.path"
LINE_NUMBER: Final = "code.line.number"
ARGUMENT_PREFIX: Final = "diag.arg."
RETURN: Final = "diag.return"
KEYWORD_PREFIX: Final = "diag.attr."
CONTEXT_PATH: Final = "diag.context.path"

# The model's line, and the user's own line if the model's is in a library.
SOURCE: Final = "diag.source"
SOURCE_TEXT: Final = "diag.source_text"
SOURCE_CONTEXT: Final = "diag.source_context"
CALLER: Final = "diag.caller"
CALLER_TEXT: Final = "diag.caller_text"
HELPER: Final = "diag.helper"  # The line of a shared helper that the model's line has called.
HELPER_TEXT: Final = "diag.helper_text"
MODULE: Final = "diag.module"  # That line's module, on a span that is no node.
REMARKS: Final = "diag.remarks"
DYNAMIC_SHAPES: Final = "diag.dynamic_shapes"

# Conversions, and how they and whole runs end.
CONVERSION: Final = "diag.conversion"
CONVERSION_MODEL: Final = "diag.conversion.model"  # The name with no prefix and no number. Only its own span has it.
CONVERSION_PATH: Final = "diag.conversion.path"  # The file after which it is named.
CONVERSION_EVENT: Final = "conversion"  # On the root of `run`, with the name that the reports give a conversion.
CONVERSION_CONTINUES: Final = "diag.conversion.continues"  # The id of the span with which the conversion began.
OUTCOME: Final = "diag.outcome"
OUTCOME_OK: Final = "ok"
OUTCOME_FAILED: Final = "failed"
OUTCOME_CRASHED: Final = "crashed"
OUTCOME_TIMED_OUT: Final = "timed_out"
OUTCOME_INTERRUPTED: Final = "interrupted"

# The nodes of a graph.
NODE_PREFIX: Final = "diag.node."
NODE_ID: Final = "diag.node.id"
NODE_OP: Final = "diag.node.op"
NODE_NAME: Final = "diag.node.name"
NODE_MODULE: Final = "diag.node.module"
NODE_SOURCE: Final = "diag.node.source"
NODE_INPUTS: Final = "diag.node.inputs"
NODE_OUTPUTS: Final = "diag.node.outputs"
NODE_ALIAS: Final = "diag.node.alias"
NODE_INPUT_TYPES: Final = "diag.node.input_types"
NOT_REACHED: Final = "diag.node.not_reached"
BLOCKS_TOO: Final = "diag.node.blocks_too"
NODE_NOTE: Final = "diag.node.note"
NODE_PRODUCERS: Final = "diag.node.producers"
NODE_RECIPE: Final = "diag.node.recipe"
NODE_SURROUNDINGS: Final = "diag.node.surroundings"
LINK_INPUT: Final = "diag.link.input"

# The comparison of a model's numbers with those of its source.
VERDICT: Final = "diag.verdict"
MATCHES: Final = "matches"
DIFFERS: Final = "differs"
CANNOT_RUN: Final = "cannot_run"
UNCHECKED: Final = "unchecked"
VERIFY_ARTIFACT: Final = "diag.verify.artifact"
VERIFY_COMPARED: Final = "diag.verify.compared"
VERIFY_STAGE: Final = "diag.verify.stage"
VERIFY_ERROR: Final = "diag.verify.error"
VERIFY_NOT_FINITE: Final = "diag.verify.not_finite"
VERIFY_REWRITES: Final = "diag.verify.rewrites"

# Trials, and the spans that hold their result.
TRIAL_NODES: Final = "diag.trial.nodes"
TRIAL_OUTCOME: Final = "diag.trial.outcome"
TRIAL_DETAIL: Final = "diag.trial.detail"
TRIAL_SWITCHED_OFF: Final = "diag.trial.switched_off"
TRIAL_REMEDIES: Final = "diag.trial.remedies"
FIX: Final = "diag.fix"
TRIAL_EXPLAINS: Final = "diag.trial.explains"  # The id of the failure's span, a colon, and its number there.
TRIAL_REPLACES: Final = "diag.trial.replaces"  # The result overrules the node that the failure was recorded with.

# Diagnostics in the style of torch's.
DIAGNOSTIC_EVENT: Final = "diagnostic"
RULE_ID: Final = "diag.rule.id"
RULE_NAME: Final = "diag.rule.name"
LEVEL: Final = "diag.level"
MESSAGE: Final = "diag.message"
REPORTED: Final = "diag.reported"
TAGS: Final = "diag.tags"
DETAILS: Final = "diag.details"

# Log messages.
LOG_EVENT: Final = "log"
LOG_LEVEL: Final = "diag.log.level"
LOG_MESSAGE: Final = "diag.log.message"

# Failures. The `error.` and `exception.` keys are OpenTelemetry's own.
EXCEPTION_EVENT: Final = "exception"
EXCEPTION_TYPE: Final = "exception.type"
EXCEPTION_MESSAGE: Final = "exception.message"
EXCEPTION_STACKTRACE: Final = "exception.stacktrace"
ERROR_TYPE: Final = "error.type"
ERROR_PREFIX: Final = "diag.error."
ERROR_ORIGIN: Final = "diag.error.origin"
ERROR_CODE: Final = "diag.error.code"
ERROR_KIND: Final = "diag.error.kind"
ERROR_OP: Final = "diag.error.op"
ERROR_CERTAINTY: Final = "diag.error.certainty"  # How the failed node is known.
OBSERVED: Final = "observed"  # A hook was inside the node when it failed.
CONFIRMED: Final = "confirmed"  # The node was run again, and the fault showed.
INFERRED: Final = "inferred"  # A message, or a variable of the tool, points to the node.
ERROR_SUSPECTS: Final = "diag.error.suspects"  # The nodes that fit, each as JSON, when no single node is known.
ERROR_NUMBER: Final = "diag.error.number"
ERROR_COUNT: Final = "diag.error.count"
ERROR_FIRST_CODE: Final = "diag.error.first_code"
ERROR_RAISED_AT: Final = "diag.error.raised_at"
ERROR_RAISED_AT_TEXT: Final = "diag.error.raised_at_text"
ERROR_SUMMARY: Final = "diag.error.summary"
ERROR_MESSAGE: Final = "diag.error.message"
ERROR_CAUSES: Final = "diag.error.causes"
ERROR_CAUSE_SOURCES: Final = "diag.error.cause_sources"
ERROR_FROM_WORKER: Final = "diag.error.from_worker"
PATH_PREFIX: Final = "diag.path."
PATHS_STOPPED: Final = "diag.paths_stopped"

# Runs, and how their processes end.
RUN_ID: Final = "diag.run.id"
RUN_NAME: Final = "diag.run.name"
NAMING_KEYS: Final = (CONVERSION_MODEL, RUN_NAME)  # A run with neither has no conversion to name.
SERVICE: Final = "diag.service"  # A copy of `service.name`, which the links in Jaeger's UI cannot read.
COMMAND: Final = "diag.command"
EXIT_CODE: Final = "diag.exit.code"
EXIT_SIGNAL: Final = "diag.exit.signal"
OUT_OF_MEMORY: Final = "diag.exit.out_of_memory"
UNFINISHED: Final = "diag.unfinished"
STACKS: Final = "diag.stacks"
STILL_RUNNING: Final = "diag.still_running"
EXCERPT_OF: Final = "diag.excerpt.of"
VERSION_PREFIX: Final = "diag.version."

# A span that stands only for the end of a process or a thread, where no other span was open.
ENDING: Final = "diag.ending"
ENDING_OF_PROCESS: Final = "process"
ENDING_OF_THREAD: Final = "thread"
ENDING_OF_EXIT_HANDLER: Final = "exit_handler"
ENDING_AFTER_PRINTING: Final = "printed"  # An exception that a program printed before it exited badly.

# Memory, in bytes.
MEMORY_PEAK: Final = "diag.memory.peak"
MEMORY_GROWTH: Final = "diag.memory.growth"

# Tests and notebook cells.
TEST: Final = "diag.test"
TEST_OUTCOME: Final = "diag.test.outcome"
TEST_FAILED: Final = "failed"
# These are OpenTelemetry's own.
TEST_CASE_NAME: Final = "test.case.name"
TEST_CASE_STATUS: Final = "test.case.result.status"
TEST_SUITE_NAME: Final = "test.suite.name"
TEST_SUITE_STATUS: Final = "test.suite.run.status"
CELL: Final = "diag.cell"
