"""A program that imports OpenTelemetry only while our spans are already open."""

from tests.support.programs import ON


def test_each_thread_s_open_span_is_current_for_opentelemetry(shell):
    source = """
        import sys, threading, otel_diag
        all_open, imported = threading.Barrier(3), threading.Event()
        seen = {}
        def work(name):
            with otel_diag.span(name):
                all_open.wait()
                imported.wait()
                trace = sys.modules["opentelemetry.trace"]
                current = lambda: trace.get_current_span().get_span_context().span_id
                seen[name] = current()
                with otel_diag.span("inner"):
                    assert current() != seen[name]
                assert current() == seen[name]
            assert current() == 0
        threads = [threading.Thread(target=work, args=(name,)) for name in ("left", "right")]
        for thread in threads: thread.start()
        all_open.wait()
        assert "opentelemetry" not in sys.modules
        from opentelemetry import trace
        imported.set()
        for thread in threads: thread.join()
        print(f"{seen['left']:016x} {seen['right']:016x} {trace.get_current_span().get_span_context().span_id}")
    """
    done = shell.python(source, env=ON)
    ids = {span.name: span.start.span.hex() for span in shell.latest().spans}
    assert (done.stdout.split(), done.stderr) == ([ids["left"], ids["right"], "0"], "")
