import contextlib
import enum
import logging
import pickle
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

import otel_diag
from otel_diag import current, node, span, step, traced
from tests.support.programs import failed, is_child, named, one

Code = enum.Enum("Code", {"BAD": 7, "WORSE": "text"})


@traced
def call(function, *args):
    return function(*args)


def throw(error):
    raise error


def origins(spans):
    return [each for each in spans if each.attributes.get("diag.error.origin")]


def test_a_call(diag_spans):
    @traced(skip=["big"])
    def scale(x, big, *rest, by=2, **more):
        return x * by

    scale(3, "skipped", "r", by=4, extra=0.5)
    assert diag_spans[0].name == "test_a_call.<locals>.scale"
    assert dict(diag_spans[0].attributes) == {
        "diag.kind": "call",
        "code.function.name": f"{__name__}.test_a_call.<locals>.scale",
        "code.file.path": __file__,
        "code.line.number": scale.__wrapped__.__code__.co_firstlineno,
        "diag.arg.x": 3,
        "diag.arg.rest": "('r',)",
        "diag.arg.by": 4,
        "diag.arg.extra": 0.5,
        "diag.return": 12,
        "diag.error.count": 0,
    }


def test_blocks_nodes_and_what_is_inside_them(diag_spans):
    with span("convert"), span("fold", kind="pass", opset=17) as handle:
        handle.set(modified=True, **{"my.key": [1]})
        with node(7, op="Conv", name="c", inputs=["x", "w"], outputs=["y"], module="m.c", source="m.py:3"):
            call(step(abs), -1)
            with span("inside"):
                current().log("WARN", "careful")
        with node("n8"):
            pass
    attributes = one(diag_spans, "fold").attributes
    assert dict(attributes) == {"diag.kind": "pass", "diag.attr.opset": 17, "diag.attr.modified": True, "my.key": "[1]"}
    assert dict(one(diag_spans, "node Conv").attributes) == {
        "diag.kind": "node",
        "diag.node.id": 7,
        "diag.node.op": "Conv",
        "diag.node.name": "c",
        "diag.node.module": "m.c",
        "diag.node.source": "m.py:3",
        "diag.node.inputs": ("x", "w"),
        "diag.node.outputs": ("y",),
    }
    called, inside = one(diag_spans, "call"), one(diag_spans, "inside")
    assert [each.attributes["diag.node.id"] for each in (called, *called.events, inside, *inside.events)] == [7] * 4
    assert (
        called.events[0].name,
        called.events[0].attributes["diag.kind"],
        called.events[0].attributes["diag.return"],
    ) == ("abs", "step", 1)
    assert (inside.attributes["diag.context.path"], inside.events[0].attributes["diag.log.level"]) == (
        "convert/inside",
        "warning",
    )
    assert one(diag_spans, "node_n8").attributes["diag.node.id"] == "n8"


def test_an_exception_has_one_origin_however_it_is_wrapped(diag_spans):
    def wrap():
        try:
            with node(1):
                call(call, throw, ValueError("why"))
        except ValueError as error:
            raise RuntimeError("outer") from error

    with pytest.raises(RuntimeError), span("root"):
        call(wrap)
    assert all(map(failed, diag_spans))
    assert origins(diag_spans) == diag_spans[:1]
    (event,) = [event for each in diag_spans for event in each.events]
    assert (event.name, event.attributes["exception.message"], diag_spans[0].status.description) == (
        "exception",
        "why",
        "why",
    )
    assert (
        "raise error" in event.attributes["exception.stacktrace"]
        and "_record" not in event.attributes["exception.stacktrace"]
    )
    assert (diag_spans[-1].attributes["diag.error.count"], diag_spans[-1].attributes["error.type"]) == (
        1,
        "RuntimeError",
    )


def test_exceptions_that_reuse_an_address_are_separate_failures(diag_spans):
    with span("root"):
        for _ in range(50):
            with contextlib.suppress(KeyError):
                call(lambda: {}[0])
    assert (len(origins(diag_spans)), diag_spans[-1].attributes["diag.error.count"]) == (50, 50)


def test_an_exception_from_a_thread_is_one_failure(diag_spans):
    with pytest.raises(KeyError), span("root"), ThreadPoolExecutor() as pool:
        pool.submit(call, throw, KeyError()).result()
    assert len(origins(diag_spans)) == 1


def test_a_caught_exception_spares_the_node_and_a_stated_failure_does_not(diag_spans):
    with span("root"):
        with node(1), contextlib.suppress(ValueError):
            call(throw, ValueError())
        with node(2), span("between"):
            call(lambda: current().fail("no", code=Code.BAD))
        with node(3) as handle:
            handle.fail("no", code=Code.WORSE)
    assert [each.name for each in diag_spans if failed(each)] == ["call", "call", "node_2", "node_3"]
    coded = [
        (each.name, each.attributes.get("diag.error.number"))
        for each in diag_spans
        if "diag.error.code" in each.attributes
    ]
    assert coded == [("call", 7), ("node_2", 7), ("node_3", None)]
    root = diag_spans[-1].attributes
    assert (root["diag.error.count"], root["diag.error.first_code"]) == (3, "BAD")


def test_fail_and_reraise_is_one_failure(diag_spans):
    with pytest.raises(KeyError), span("root") as handle:
        try:
            {}[0]
        except KeyError:
            handle.fail("missing")
            raise
    assert diag_spans[0].attributes["diag.error.count"] == 1


def test_a_hostile_exception_goes_on_untouched(diag_spans):
    class Hostile(Exception):
        def __str__(self):
            raise SystemExit

    for error in (Hostile(), ValueError(1)):
        with pytest.raises(type(error)) as caught, span("root"):
            call(throw, error)
        assert caught.value is error and vars(error) == {} and error.__context__ is None
    assert diag_spans[0].status.description == "<unprintable Hostile>"
    assert pickle.loads(pickle.dumps(error)).args == (1,)


def test_steps_keep_their_entry_order_and_their_errors(diag_spans):
    inner = step(name="inner")(throw)
    with span("root"), contextlib.suppress(KeyError):
        step(name="outer")(inner)(KeyError("k"))
    assert [(event.name, event.attributes["error.type"]) for event in diag_spans[0].events] == [
        ("outer", "KeyError"),
        ("inner", "KeyError"),
    ]
    assert not failed(diag_spans[0])


def test_a_thousand_steps_are_all_kept_unless_limited(shell, http):
    source = """
        import otel_diag
        with otel_diag.span("root"):
            for n in range(1000): otel_diag.step(abs)(n)
    """
    shell.python(source, env=http.env)
    shell.python(source, env=http.env | {"OTEL_SPAN_EVENT_COUNT_LIMIT": "4"})
    whole, limited = ([event.attributes["diag.return"] for event in each.events] for each in http.spans)
    assert (whole, limited, http.spans[1].raw.dropped_events_count) == (list(range(1000)), [0, 1, 998, 999], 996)


def test_with_no_span_open_steps_and_handles_do_nothing(diag_spans):
    assert step(abs)(-1) == 1
    handle = current()
    handle.set(a=1), handle.log("info", "x"), handle.fail("x")
    assert (bool(handle), handle.url, diag_spans) == (False, None, [])


def test_the_url_points_at_the_span(diag_spans):
    otel_diag.configure(jaeger_url="http://jaeger:16686/")
    with span("root") as handle:
        pass
    context = diag_spans[0].context
    assert handle.url == f"http://jaeger:16686/trace/{context.trace_id:032x}?uiFind={context.span_id:016x}"


def test_logging_records_become_events(diag_spans):
    log = logging.Logger("converter")
    log.addHandler(otel_diag.LoggingHandler())
    with span("root"):
        log.debug("below the level")
        log.info("%d nodes", 3)
        log.error("%d", "bad argument", extra={"error_code": Code.BAD})
    assert [dict(event.attributes) for event in diag_spans[0].events] == [
        {"diag.log.level": "info", "diag.log.message": "3 nodes"},
        {"diag.log.level": "error", "diag.log.message": "%d", "diag.error.code": "BAD", "diag.error.number": 7},
    ]


def test_other_libraries_can_use_our_span(diag_spans):
    with span("root"):
        ours = trace.get_current_span()
        ours.set_attributes({"http.status": 200, "sizes": [1, 2], "password": "x"})
        ours.add_event("retry", {"n": 1})
        ours.update_name("renamed")
        ours.set_status(trace.StatusCode.ERROR, "bad")
        ours.record_exception(KeyError("k"))
        ours.end()
        assert ours.is_recording()
    (made,) = named(diag_spans, "renamed")
    assert [made.attributes[key] for key in ("http.status", "sizes", "password")] == [200, (1, 2), "<redacted>"]
    assert ([event.name for event in made.events], made.status.description) == (["retry", "exception"], "bad")
    assert ours.get_span_context().span_id == made.context.span_id


def test_a_non_recording_span_in_between_does_not_break_the_tree(diag_spans):
    with span("root"), node(1), trace.use_span(trace.INVALID_SPAN):
        call(abs, 1)
    assert is_child(diag_spans[0], diag_spans[1]) and diag_spans[0].attributes["diag.node.id"] == 1


@pytest.mark.quick("http")
def test_awkward_text_and_numbers_all_arrive(shell, receiver):
    source = r"""
        import otel_diag
        with otel_diag.span("a\udc80b", **{"k\udc80": float("nan")}):
            for n in range(10):
                try:
                    with otel_diag.node("\udc80", op="\udc80", inputs=["\udc80"]):
                        raise ValueError("a\udc80b")
                except ValueError:
                    pass
    """
    assert shell.python(source, env=receiver.env).stderr == ""
    assert len(receiver.spans) == 11
    assert receiver.one(r"a\udc80b").attributes[r"diag.attr.k\udc80"] == "nan"
    assert receiver.spans[0].raw.status.message == r"a\udc80b"
