"""Standard variables and formats that the OpenTelemetry specification defines."""

import json
import sys

import pytest

from tests.support.programs import ON

PARENT = f"00-{'ab' * 16}-{'cd' * 8}-"
CHILD_PRINTS_PARENT = """
import os, subprocess, sys, otel_diag
with otel_diag.span(sys.argv[-1][:5]):
    print(os.environ.get("TRACEPARENT"), flush=True)
    if sys.argv[-1] != "child":
        subprocess.run([sys.executable, __file__, "child"])
"""
HOSTED = """
import otel_diag
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
{}
trace.set_tracer_provider(TracerProvider())
otel_diag.traced(abs)(1)
"""


@pytest.mark.parametrize(
    ("variable", "on_event", "on_link"),
    [
        ("OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT", 2, 3),
        ("OTEL_LINK_ATTRIBUTE_COUNT_LIMIT", 3, 2),
        ("OTEL_ATTRIBUTE_COUNT_LIMIT", 2, 2),
    ],
)
@pytest.mark.quick("OTEL_EVENT_ATTRIBUTE_COUNT_LIMIT-2-3")
def test_limits_on_the_attributes_of_events_and_links(variable, on_event, on_link, shell, http):
    source = """
        import otel_diag
        from opentelemetry import trace
        with otel_diag.span("root"):
            span = trace.get_current_span()
            span.add_event("event", dict(a=1, b=2, c=3))
            span.add_link(span.get_span_context(), dict(a=1, b=2, c=3))
    """
    shell.python(source, env=http.env | {variable: "2"})
    span = http.one("root").raw
    counts = [(len(each.attributes), each.dropped_attributes_count) for each in (*span.events, *span.links)]
    assert counts == [(on_event, 3 - on_event), (on_link, 3 - on_link)]


@pytest.mark.parametrize("item", ["x" * 600, "<" * 600, '"\n' * 300, "é" * 600])
@pytest.mark.quick("item0")
def test_a_list_is_capped_as_a_whole(item, shell, http):
    source = f"""
        import otel_diag
        from opentelemetry import trace
        with otel_diag.span("root"):
            trace.get_current_span().set_attribute("names", [{item!r}] * 128)
    """
    shell.python(source, env=http.env)
    *kept, remark = http.one("root").attributes["names"]
    assert (set(kept), remark) == ({item}, f"… {128 - len(kept)} more")
    assert 50_000 < len(json.dumps(kept, ensure_ascii=False).replace("<", r"\u003c").encode()) <= 60_000


@pytest.mark.parametrize(("flags", "passed_on"), [("03", "03"), ("02", "02"), ("ff", "03")])
@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.quick("False-03-03")
def test_the_flag_for_a_random_trace_id_is_passed_on(flags, passed_on, supervised, shell):
    start = shell.traced if supervised else shell.python
    done = start(CHILD_PRINTS_PARENT, "root", env=ON | {"TRACEPARENT": PARENT + flags})
    assert done.stdout.split()[-1].split("-")[1::2] == ["ab" * 16, passed_on]


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.quick("False")
def test_without_propagators_children_nest_but_other_tracers_find_no_parent(supervised, shell, http):
    start = shell.traced if supervised else shell.python
    assert start(CHILD_PRINTS_PARENT, "root", env=http.env | {"OTEL_PROPAGATORS": "none"}).stdout == "None\nNone\n"
    assert http.one("child").parent == http.one("root").id and len({span.trace for span in http.spans}) == 1


@pytest.mark.parametrize("before_provider", ["", "otel_diag.traced(abs)(0)"])
@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.quick("False-")
def test_a_value_that_is_the_hosts_draws_no_warning(before_provider, supervised, shell):
    start = shell.traced if supervised else shell.python
    done = start(HOSTED.format(before_provider), env={"OTEL_TRACES_EXPORTER": "gcp_trace"})
    assert "not valid" not in done.stderr


@pytest.mark.parametrize("supervised", [False, True])
@pytest.mark.quick("False")
def test_the_same_value_without_a_host_draws_one(supervised, shell):
    start = shell.traced if supervised else shell.python
    done = start("import otel_diag\notel_diag.traced(abs)(1)", env={"OTEL_TRACES_EXPORTER": "gcp_trace"})
    assert done.stderr.count("'gcp_trace' is not valid") == 1


def test_doctor_says_which_standard_variables_are_not_used(shell, http):
    unused = {"OTEL_CONFIG_FILE": "otel.yaml", "OTEL_EXPERIMENTAL_RESOURCE_DETECTORS": "process"}
    page = shell.run(sys.executable, "-m", "otel_diag", "doctor", env=http.env | unused).stdout
    assert all(f"{name} is not used" in page for name in unused)
