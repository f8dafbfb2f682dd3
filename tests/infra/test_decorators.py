import asyncio
import copy
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import otel_diag
from otel_diag import diagnose_call, diagnose_step, infra, logger
from otel_diag.infra import Level
from tests.support.programs import failed, is_child, one

RULE, OTHER = infra.Rule("R1", "rule-one", "template"), infra.Rule("R2", "rule-two", "template")
Tags = infra.Tag("Tags", {"FAST": "fast"})


@pytest.fixture
def context():
    return infra.DiagnosticContext("export", "1")


def test_the_span_shows_the_diagnostic_as_the_modifier_left_it(context, diag_spans):
    def modify(diagnostic, *_):
        diagnostic.level, diagnostic.message = Level.ERROR, "changed"
        diagnostic.with_additional_message("after").tags.append(Tags.FAST)

    @diagnose_call(lambda: context, RULE, diagnostic_modifier=modify)
    def work(items, password):
        items.append(2)
        context.inflight_diagnostic().with_additional_message("during")

    with otel_diag.node(3):
        work([1], "hunter2")
    span, node = diag_spans
    assert {key: value for key, value in span.attributes.items() if key.startswith("diag.")} == {
        "diag.kind": "call",
        "diag.rule.id": "R1",
        "diag.rule.name": "rule-one",
        "diag.level": "error",
        "diag.message": "changed",
        "diag.tags": ("fast",),
        "diag.details": "during\nafter",
        "diag.reported": True,
        "diag.arg.items": "[1]",
        "diag.arg.password": "<redacted>",
        "diag.return": "None",
        "diag.node.id": 3,
        "diag.error.origin": True,
        "diag.error.kind": "rule-one",
        "diag.error.certainty": "observed",
        "diag.error.summary": "node 3: rule-one: changed",
    }
    assert failed(span) and failed(node) and "hunter2" in context.diagnostics[0].additional_message


def test_an_exception_fails_the_span_whatever_the_level(context, diag_spans):
    inner = diagnose_call(lambda: context, RULE, Level.ERROR, Level.NOTE)(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        diagnose_call(lambda: context, OTHER, exception_report_level=Level.ERROR)(lambda: inner())()
    assert [(failed(each), each.attributes["diag.level"]) for each in diag_spans] == [(True, "note"), (True, "error")]
    assert diag_spans[1].attributes["diag.error.count"] == 1


def test_an_unreported_call_keeps_its_span_and_no_context_means_none(context, diag_spans):
    diagnose_call(lambda: context, RULE, Level.ERROR, report_criterion=lambda *_: False)(abs)(1)
    diagnose_call(lambda: None, RULE)(abs)(1)
    assert [(each.attributes["diag.reported"], failed(each)) for each in diag_spans] == [(False, False)]
    assert context.diagnostics == []


@pytest.mark.parametrize(("mode", "shown"), [("values", "<{'secret': <redacted>}>"), ("types", "dict"), ("none", None)])
def test_a_given_format_argument_runs_once_and_supplies_the_attributes(mode, shown, context, diag_spans):
    otel_diag.configure(capture=mode)
    seen = []
    diagnose_call(lambda: context, RULE, format_argument=lambda value: seen.append(value) or f"<{value}>")(lambda x: 1)(
        {"secret": 2}
    )
    assert (seen, diag_spans[0].attributes.get("diag.arg.x")) == ([{"secret": 2}, 1], shown)


def test_a_step_goes_to_the_span_of_its_rule(context, diag_spans):
    step = diagnose_step(lambda: context, RULE, lambda *_: "said")(abs)
    inner = diagnose_call(lambda: context, OTHER)(lambda: step(-1))
    diagnose_call(lambda: context, RULE)(lambda: inner())()
    assert [len(each.events) for each in diag_spans] == [0, 1]
    (event,) = diag_spans[1].events
    assert (event.attributes["diag.return"], event.attributes["diag.message"]) == (1, "said")
    assert diag_spans[0].start_time <= event.timestamp


def test_the_context_is_a_span_and_loose_diagnostics_are_events(context, diag_spans):
    with context, logger.loggingContext(logger.BasicLoggingContext.GLOBAL):
        with context.add_inflight_diagnostic(infra.Diagnostic(RULE, Level.NOTE, "held")) as held:
            context.diagnose(OTHER, Level.WARNING, "loose")
        context.add_diagnostic(held)
    held, logged, outer = diag_spans
    assert is_child(held, logged) and is_child(logged, outer) and (outer.name, logged.events) == ("export", ())
    assert [(event.name, event.attributes["diag.message"]) for event in held.events] == [("diagnostic", "loose")]


def test_the_context_lets_exceptions_through(context, tracing):
    with pytest.raises(KeyboardInterrupt), context:
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    "role", ["format_argument", "diagnostic_message_formatter", "diagnostic_modifier", "report_criterion"]
)
def test_a_raising_callback_leaves_the_calls_outcome(role, context, tracing, caplog):
    divide = diagnose_call(lambda: context, RULE, **{role: lambda *_: [][0]})(lambda n: 1 / n)
    assert divide(1) == 1
    with pytest.raises(ZeroDivisionError):
        divide(0)
    assert ([each.level for each in context.diagnostics], len(caplog.messages)) == ([Level.NONE, Level.WARNING], 1)


def test_a_step_outside_a_call_runs_and_warns_once(context, tracing, caplog, capsys):
    step = diagnose_step(lambda: context)(abs)
    assert (step(-1), step(-2), len(caplog.messages), capsys.readouterr().err) == (1, 2, 1, "")


def test_a_coroutines_failure_is_recorded_and_tasks_keep_their_steps(context, tracing):
    step = diagnose_step(lambda: context)(lambda n: n)

    @diagnose_call(lambda: context, RULE)
    async def work(n):
        await asyncio.sleep(0)
        return 1 / step(n)

    async def main():
        await asyncio.gather(work(0), work(1), return_exceptions=True)

    asyncio.run(main())
    found = [(each.level, [step.state["n"][0] for step in each.thread_flow_locations]) for each in context.diagnostics]
    assert found == [(Level.WARNING, ["0"]), (Level.NONE, ["1"])]


def test_a_suspended_generator_is_not_in_flight(context, tracing):
    step = diagnose_step(lambda: context)(lambda who: None)

    @diagnose_call(lambda: context, OTHER)
    def produce():
        for _ in range(2):
            yield step("producer")

    diagnose_call(lambda: context, RULE)(lambda: [step("consumer") for _ in produce()])()
    assert [{step.state["who"][:8] for step in each.thread_flow_locations} for each in context.diagnostics] == [
        {"producer"},
        {"consumer"},
    ]


def test_threads_keep_apart_yet_a_pool_joins_the_one_open_call(context, diag_spans):
    step, meeting = diagnose_step(lambda: context)(lambda n: n), threading.Barrier(2)

    @diagnose_call(lambda: context, RULE)
    def alone(n):
        meeting.wait(), step(n), meeting.wait()

    @diagnose_call(lambda: context, OTHER)
    def pooled(pool):
        list(pool.map(step, range(4)))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(alone, range(2)))
        pooled(pool)
    assert [len(each.thread_flow_locations) for each in context.diagnostics] == [1, 1, 4]
    assert len(one(diag_spans, pooled.__qualname__).events) == 4


def test_subclasses_keep_their_overrides(diag_spans):
    calls = []

    class Mine(infra.DiagnosticContext):
        def add_inflight_diagnostic(self, diagnostic):
            calls.append("held")
            return super().add_inflight_diagnostic(diagnostic)

        def add_diagnostic(self, diagnostic):
            calls.append("added")

    mine = Mine("c", "1")
    diagnose_call(lambda: mine, RULE)(abs)(1)
    assert (calls, len(diag_spans), mine._inflight_diagnostics) == (["held", "added"], 1, [])


def test_sarif_objects_read_like_the_originals(context):
    context.diagnose(RULE, Level.NOTE, "m")
    assert (context.sarif().results[0].rule_id, context.sarif().tool.driver.rules[0].help_uri) == ("R1", None)


@pytest.mark.parametrize("dtype", ["float32", "int64", "bool", "complex64", "object"])
@pytest.mark.parametrize("shape", [(), (3,), (4, 8), (3000,)])
def test_an_array_s_text_is_that_of_the_call_whatever_changes_later(shape, dtype, context, tracing):
    @diagnose_call(lambda: context, RULE)
    def clear(array):
        array[...] = 0
        return array

    array = numpy.asarray(numpy.random.default_rng(0).random(shape) * 9).astype(dtype)
    with numpy.printoptions(precision=2):
        before = str(array)
        after = str(clear(array))
    array[...] = 1
    (diagnostic,) = context.diagnostics
    expected = f"- array: {before}: {numpy.ndarray}\n- Return value: {after}: {numpy.ndarray}"
    assert copy.deepcopy(diagnostic).additional_message.endswith(expected)
    assert diagnostic.with_additional_message("more").additional_message.endswith(f"{expected}\nmore")
    assert numpy.get_printoptions()["precision"] == 8


def test_an_array_s_text_gives_way_to_one_that_is_assigned(context):
    diagnose_call(lambda: context, RULE)(lambda array: None)(numpy.ones(3))
    context.diagnostics[0].additional_message = None
    assert context.diagnostics[0].additional_message is None


def test_a_formatter_of_numpy_s_is_used_during_the_call(context):
    marks = ["early"]
    with numpy.printoptions(formatter={"float": lambda _: marks[0]}):
        diagnose_call(lambda: context, RULE)(lambda array: None)(numpy.ones(1))
    marks[0] = "late"
    assert "[early]" in context.diagnostics[0].additional_message
