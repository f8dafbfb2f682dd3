import asyncio
import contextlib
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import otel_diag
from otel_diag import logger
from otel_diag.logger import BasicLoggingContext, Code, NodeLoggingContext, conversion_log, loggingContext
from tests.support.programs import ON, failed, is_child, python_of

GLOBAL = loggingContext(BasicLoggingContext.GLOBAL)


def messages():
    return {name: [each["message"] for each in entries] for name, entries in conversion_log.get_logs().items()}


@pytest.mark.full
def test_the_same_scenarios_give_the_originals_output_with_tracing_off_and_on(shell):
    def observe(side, env=None):
        done = shell.run(python_of("torch-2.8"), Path(__file__).with_name("scenarios.py"), side, 500, env=env)
        return done.stdout.splitlines(), done.stderr.splitlines()

    original = observe("original")
    assert len(original[1]) > 200
    assert observe("ours") == original
    assert observe("ours", ON) == original
    assert len(shell.latest().spans) > 500


def test_an_error_caught_inside_its_node_still_fails_it(diag_spans):
    with GLOBAL, loggingContext(BasicLoggingContext.OPERATOR_CONVERSION):
        with loggingContext(NodeLoggingContext(7)), contextlib.suppress(logger.Error):
            otel_diag.traced(logger.e)(Code.UNSUPPORTED_OPERATOR, f"{logger.Style.red}no{logger.Style.end}")
    call, node, stage, root = diag_spans
    assert [failed(each) for each in diag_spans] == [True, True, False, False] and is_child(node, stage)
    assert (node.name, node.status.description) == ("node_7", "no")
    assert dict(node.attributes) == {
        "diag.conversion": node.attributes["diag.conversion"],
        "diag.error.kind": "UNSUPPORTED_OPERATOR",
        "diag.error.certainty": "observed",
        "diag.kind": "node",
        "diag.context.path": "global/operator_conversion/node_7",
        "diag.node.id": 7,
        "diag.error.code": "UNSUPPORTED_OPERATOR",
        "diag.error.number": 21,
        "diag.error.summary": "node 7: no (UNSUPPORTED_OPERATOR)",
        "error.type": "otel_diag.logger.Error",
    }
    assert [event.name for event in call.events] == ["log", "exception"]
    assert (root.attributes["diag.error.count"], root.attributes["diag.error.first_code"]) == (
        1,
        "UNSUPPORTED_OPERATOR",
    )


def test_an_error_outside_any_span_gets_its_own(diag_spans):
    with pytest.raises(logger.Error):
        logger.e(Code.INVALID_INPUT, "no")
    assert [(failed(each), each.attributes["diag.error.code"]) for each in diag_spans] == [(True, "INVALID_INPUT")]


def test_events_follow_their_own_level(diag_spans, capsys):
    with GLOBAL:
        logger.d("debug"), logger.i("info"), logger.w("warning")
    assert [event.attributes["diag.log.level"] for event in diag_spans[0].events] == ["info", "warning"]
    assert (capsys.readouterr().out, messages()) == ("WARNING:  warning\n", {"global": ["warning"]})


def test_queries_change_nothing_and_take_an_error_without_a_code(tracing):
    with loggingContext(NodeLoggingContext(1)):
        conversion_log.add_log(logger.MessageImportance.ERROR, "no code")
    assert (conversion_log.get_node_error_code(1), conversion_log.get_node_error_message(2)) == (None, None)
    assert conversion_log.get_logs()["absent"] == [] and messages() == {"node_1": ["no code"]}


def test_a_reset_inside_a_context_leaves_its_exit_whole(diag_spans):
    with GLOBAL, loggingContext(NodeLoggingContext(1)):
        conversion_log.reset()
        logger.w("in no context now")
    assert (messages(), len(diag_spans), bool(otel_diag.current())) == ({}, 2, False)


def test_an_error_made_with_keywords_pickles():
    error = pickle.loads(pickle.dumps(logger.Error(err_code=Code.INVALID_TYPE, msg="m")))
    assert str(error) == "[Code.INVALID_TYPE] - m"


def test_two_conversions_in_two_threads_do_not_mix(tracing):
    meeting = threading.Barrier(2)

    def convert(name):
        with GLOBAL, loggingContext(NodeLoggingContext(0)):
            meeting.wait(), logger.w(name), meeting.wait()
        return messages()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(convert, "ab")) == [{"node_0": ["a"]}, {"node_0": ["b"]}]


def test_nor_do_two_tasks_and_their_thread_reads_the_latest(tracing):
    async def convert(name):
        with GLOBAL:
            await asyncio.sleep(0)
            logger.w(name)
        return messages()

    async def main():
        return await asyncio.gather(convert("a"), convert("b"))

    with GLOBAL:
        logger.w("earlier")
    assert (asyncio.run(main()), messages()) == ([{"global": ["a"]}, {"global": ["b"]}], {"global": ["b"]})


def test_nodes_converted_in_a_pool_reach_their_conversion(tracing):
    def convert(index):
        with loggingContext(NodeLoggingContext(index)):
            logger.w("w")

    with GLOBAL, loggingContext(BasicLoggingContext.OPERATOR_CONVERSION), ThreadPoolExecutor(4) as pool:
        list(pool.map(convert, range(50)))
    logs = [conversion_log.get_logs()[f"node_{index}"][0] for index in range(50)]
    assert [each["logging_context_hierarchy"] for each in logs] == [
        ["global", "operator_conversion", f"node_{n}"] for n in range(50)
    ]
    assert sorted(each["message_id"] for each in logs) == list(range(50))


def test_executorchs_later_names_for_two_codes():
    assert (logger.Code.INVALID_OPERATOR_ATTRIBUTE.value, logger.Code.INVALID_INPUT_MODEL.value) == (34, 35)
    assert (logger.Code(34).name, logger.Code(35).name) == ("INVALID_ONNX_OPERATOR_ATTRIBUTE", "INVALID_ONNX_MODEL")


def test_one_block_object_may_be_open_twice_and_in_two_threads(diag_spans):
    block = logger.loggingContext(logger.LoggingContext("shared"))
    has_entered, may_leave = threading.Event(), threading.Event()

    def hold():
        with block:
            has_entered.set()
            may_leave.wait()
            logger.i("theirs")

    thread = threading.Thread(target=hold)
    thread.start()
    has_entered.wait()
    with block:
        may_leave.set()
        thread.join()
        with block:
            logger.i("inner")
        logger.i("outer")
    assert [[event.attributes["diag.log.message"] for event in span.events] for span in diag_spans] == [
        ["theirs"],
        ["inner"],
        ["outer"],
    ]
