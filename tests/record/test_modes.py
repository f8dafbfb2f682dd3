import json

import pytest

from tests.support.programs import ON, named

HOST = """
import json, otel_diag, sys
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, sampling
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
with otel_diag.span("before the provider"):
    pass
exporter = InMemorySpanExporter()
provider = TracerProvider(sampler=sampling.ALWAYS_OFF if "drop" in sys.argv else None)
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
tracer = trace.get_tracer("host")
@otel_diag.traced(name="ours")
def ours(n):
    otel_diag.step(abs)(n)
    with tracer.start_as_current_span("host inner"), otel_diag.node(3, op="Add") as node:
        node.fail("no", code="BAD")
    return n
with tracer.start_as_current_span("host outer"):
    ours(-1)
print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""
SIMPLE = """
import otel_diag
with otel_diag.span("root"):
    otel_diag.traced(abs)(1)
"""


def test_unconfigured_there_is_no_file_thread_socket_patch_or_import(shell):
    source = """
        import subprocess, sys, threading
        seen = []
        def audit(event, arguments):
            if event.startswith("socket.") or event == "os.mkdir" or (event == "open" and arguments[2] & 3):
                seen.append(event)
        before = threading.Thread.start, subprocess.Popen.__init__, list(sys.meta_path)
        sys.addaudithook(audit)
        import otel_diag
        from otel_diag import infra, logger
        context = infra.DiagnosticContext("c", "1")
        with context, logger.loggingContext(logger.NodeLoggingContext(1)), otel_diag.span("s") as span:
            otel_diag.diagnose_call(lambda: context, infra.Rule("r", "r", ""))(otel_diag.traced(otel_diag.step(abs)))(1)
            span.fail("x")
        assert otel_diag.flush() and len(context.diagnostics) == 1
        assert before == (threading.Thread.start, subprocess.Popen.__init__, sys.meta_path)
        print(seen, threading.active_count(), [name for name in sys.modules if name.startswith(("opentel", "msgspec"))])
    """
    assert shell.python(source, env={"PYTHONDONTWRITEBYTECODE": 1}).stdout == "[] 1 []\n"
    assert not shell.journal.exists()


@pytest.mark.parametrize("switch", [{"OTEL_SDK_DISABLED": "TRUE"}, {"OTEL_DIAG_ENABLED": "off"}])
@pytest.mark.quick("switch0")
def test_the_off_switches_beat_an_endpoint_and_a_provider(switch, shell, http):
    assert "ours" not in shell.python(HOST, env=http.env | switch).stdout
    assert (http.spans, shell.journal.exists()) == ([], False)


def test_the_environment_is_read_at_the_first_call(shell, http):
    shell.python(f"import otel_diag, os\nf = otel_diag.traced(abs)\nos.environ.update({http.env})\nf(1)")
    assert len(http.spans) == 1


def test_hosted_spans_nest_both_ways_each_once(shell):
    spans = json.loads(shell.python(HOST).stdout)
    assert [span["name"] for span in spans] == ["node Add", "host inner", "ours", "host outer"]
    assert [span["parent_id"] for span in spans[:-1]] == [span["context"]["span_id"] for span in spans[1:]]
    node, _, ours, _ = spans
    assert (node["status"]["status_code"], node["attributes"]["diag.error.code"]) == ("ERROR", "BAD")
    assert [ours["attributes"][key] for key in ("diag.arg.n", "diag.return", "diag.error.count")] == [-1, -1, 1]
    assert ours["events"][0]["attributes"]["diag.return"] == 1
    assert not shell.journal.exists()


def test_hosted_spans_obey_the_hosts_sampler_yet_are_journalled_if_asked(shell):
    assert json.loads(shell.python(HOST, "drop", env=ON).stdout) == []
    run = shell.latest()
    assert run.parent(named(run.spans, "node Add")[0]).name == "ours"


def test_with_a_provider_an_endpoint_is_the_hosts_and_only_again_sends_its_spans(shell, http):
    assert len(json.loads(shell.python(HOST, env=http.env | ON).stdout)) == 4
    shell.cli("send", env=http.env)
    assert [span.name for span in http.spans] == ["before the provider"]
    shell.cli("send", "--again", env=http.env)
    assert len(http.named("ours")) == 1


def test_under_run_a_program_with_its_own_provider_delivers_each_span_once(shell, http):
    inner, outer = json.loads(shell.traced(HOST, env=http.env).stdout)
    assert sorted(span.name for span in http.spans) == ["before the provider", "node Add", "ours", "run program.py"]
    assert f"0x{http.one('ours').parent.hex()}" == outer["context"]["span_id"]
    assert f"0x{http.one('ours').id.hex()}" == inner["parent_id"]


def test_a_no_op_provider_is_no_host(shell, http):
    shell.python(
        "from opentelemetry import trace\ntrace.set_tracer_provider(trace.NoOpTracerProvider())" + SIMPLE, env=http.env
    )
    assert len(http.spans) == 2


def test_configure_applies_from_the_next_root_and_never_sets_the_global_provider(shell, http):
    source = f"""
        import otel_diag
        otel_diag.configure()
        with otel_diag.span("first"):
            otel_diag.configure(endpoint="{http.url}", service_name="mine", resource_attributes={{"team": "npu"}})
            with otel_diag.span("still first"): pass
        with otel_diag.span("second"): pass
        otel_diag.configure(enabled=False)
        with otel_diag.span("third"): pass
        from opentelemetry import trace
        print(type(trace.get_tracer_provider()).__name__)
    """
    assert shell.python(source).stdout == "ProxyTracerProvider\n"
    assert [(span.name, span.resource["service.name"], span.resource["team"]) for span in http.spans] == [
        ("second", "mine", "npu")
    ]
    assert [span.name for span in shell.latest().spans] == ["first", "still first", "second"]


def test_the_console_exporter(shell):
    out = shell.python(SIMPLE, env={"OTEL_TRACES_EXPORTER": "console"}).stdout
    spans = json.loads("[" + out.replace("}\n{", "},{") + "]")
    assert [(span["name"], span["resource"]["attributes"]["service.name"]) for span in spans] == [
        ("abs", "program.py"),
        ("root", "program.py"),
    ]


@pytest.mark.parametrize(("flags", "sent"), [("01", 2), ("00", 0)])
@pytest.mark.quick("01-2")
def test_traceparent_is_the_parent_and_decides_only_what_is_sent(flags, sent, shell, http):
    shell.python(SIMPLE, env=http.env | {"TRACEPARENT": f"00-{'ab' * 16}-{'cd' * 8}-{flags}", "TRACESTATE": "a=b"})
    assert [(span.trace.hex(), span.raw.trace_state) for span in http.spans] == [("ab" * 16, "a=b")] * sent
    root, _ = shell.latest().spans
    assert root.start.parent.hex() == "cd" * 8


def test_the_ratio_sampler_decides_as_the_sdks_does(shell, http):
    from opentelemetry.sdk.trace.sampling import TraceIdRatioBased

    source = "import otel_diag\nfor _ in range(200): otel_diag.traced(abs)(1)"
    shell.python(source, env=http.env | {"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0.3"})
    traces, sampler = [span.start.trace for span in shell.latest().spans], TraceIdRatioBased(0.3)
    expected = [
        each for each in traces if sampler.should_sample(None, int.from_bytes(each, "big"), "").decision.is_sampled()
    ]
    assert (len(traces), [span.trace for span in http.spans]) == (200, expected)


@pytest.mark.quick("http")
def test_a_seeded_program_keeps_its_numbers_and_gets_new_ids(shell, receiver):
    source = """
        import random, otel_diag
        random.seed(0)
        for _ in range(3):
            with otel_diag.span("root"): print(random.random())
            otel_diag.flush()
    """
    outputs = {shell.python(source, env=env).stdout for env in ({}, receiver.env, receiver.env)}
    assert len(outputs) == 1
    assert len({span.id for span in receiver.spans}) == len({span.trace for span in receiver.spans}) == 6


def test_a_bad_limit_is_one_warning(shell, http):
    (warning,) = shell.python(SIMPLE, env=http.env | {"OTEL_SPAN_EVENT_COUNT_LIMIT": "abc"}).stderr.splitlines()
    assert "OTEL_SPAN_EVENT_COUNT_LIMIT: 'abc'" in warning and len(http.spans) == 2


def test_a_program_that_logs_at_debug_level_prints_nothing_more(shell, http):
    assert shell.python("import logging\nlogging.basicConfig(level=0)" + SIMPLE, env=http.env).stderr == ""


def test_a_broken_host_is_reported_once_and_never_reaches_the_caller(shell, internal_errors):
    source = """
        import otel_diag
        from opentelemetry import trace
        class Broken(trace.TracerProvider):
            def get_tracer(self, *args): return self
            def start_span(self, *args, **kwargs): raise RuntimeError("broken")
        trace.set_tracer_provider(Broken())
        print([otel_diag.traced(abs)(-n) for n in range(3)])
    """
    done = shell.python(source)
    assert (done.stdout, done.stderr.count("the program goes on")) == ("[0, 1, 2]\n", 1)
    assert "starting a span failed" in internal_errors.take()


def test_an_internal_error_reaches_the_tests_even_from_a_program_that_hides_its_log(shell, internal_errors):
    source = """
        import logging, otel_diag
        from otel_diag._record.recorder import Recorder
        logging.disable()
        Recorder.start = None
        otel_diag.traced(abs)(1)
    """
    assert shell.python(source, env={"OTEL_DIAG_ENABLED": "true"}).stderr == ""
    assert "starting a span failed" in internal_errors.take()


def test_exit_handlers_on_either_side_of_ours_are_traced(shell, http):
    source = """
        import atexit
        atexit.register(lambda: otel_diag.traced(name="after")(abs)(1))
        import otel_diag
        atexit.register(otel_diag.traced(name="before")(abs), 1)
    """
    assert shell.python(source, env=http.env).stderr == ""
    assert [span.name for span in http.spans] == ["before", "after"]
