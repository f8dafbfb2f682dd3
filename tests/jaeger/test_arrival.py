"""What a user sees in a browser of 1280 by 800, at the address that `open` prints, before any click."""

import re
import sys

import pytest

from tests.support.programs import ON, wait_until
from tests.support.searches import END_AS_TOLD
from tests.support.servers import browser_page, visible_text

pytestmark = pytest.mark.full


def line_of(text):
    (number,) = (n for n, line in enumerate(END_AS_TOLD[1].read_text().splitlines(), 1) if text in line)
    return number


def arrive(page, shell, model, *words):
    shell.cli("run", "--", *END_AS_TOLD, model, code=None)
    page.goto(shell.cli("open", *words).stdout.strip())


def expect_visible(page, text):
    try:
        # The UI cuts its texts into pieces, so spaces mean nothing.
        wait_until(lambda: text.replace(" ", "") in visible_text(page).replace(" ", ""), 20)
    except AssertionError:
        pytest.fail(f"{text!r} is not on the screen, which reads: {visible_text(page)}")


def test_the_node_the_line_and_the_cause_are_on_screen(shell, up):
    answers = {
        "lrn_fails": "node 48 LRN at model.py:148: LRN has no NumPy implementation",
        "softmax_raises": "node 49 Softmax at model.py:149: ValueError: axis 3 is out of range",
        "lrn_crashes": "node 48 LRN at model.py:148: SIGSEGV",
        "saving_raises": f"end_as_told.py:{line_of('raise OSError')}: OSError: the model cannot be saved",
    }
    up()
    with browser_page() as page:
        for model, answer in answers.items():
            arrive(page, shell, model)
            expect_visible(page, answer)
            assert "diag.stacks" not in visible_text(page)  # The tags that do not fit are not taken for visible.


def test_a_failure_in_a_call_lands_on_its_node_whose_reference_leads_to_the_producer(shell, up):
    up()
    with browser_page() as page:
        arrive(page, shell, "softmax_raises")
        page.locator(".detail-row").get_by_text("References").first.click()
        page.locator(".ReferencesList--Item", has_text="node LRN").locator("a").click()
        producer = page.locator(".detail-row").filter(has_text=re.compile(r"^\s*node LRN"))
        wait_until(producer.count, 20)
        expect_visible(page, "diag.node.id = 48")


def test_a_tag_links_to_the_runs_in_which_that_op_failed_and_the_list_names_their_models(shell, up):
    up()
    for model in ("alexnet", "softmax_raises"):
        shell.cli("run", "--", *END_AS_TOLD, model, code=None)
    shell.cli("run", "--name=tagger", "--", *END_AS_TOLD, "lrn_fails")
    with browser_page() as page:
        arrive(page, shell, "lrn_fails")
        page.locator(".detail-row").get_by_text(re.compile("^(Tags|Attributes)")).first.click()
        address = page.locator('a[title="Runs in which LRN failed"]').first.evaluate("link => link.href")
        page.goto(address)
        expect_visible(page, "2 Traces")
        expect_visible(page, "run end_as_told.py (tagger)")
        expect_visible(page, "run end_as_told.py (lrn_fails.onnx)")
        assert "System Architecture" not in visible_text(page)


def test_a_trace_too_large_to_load_quickly_gets_an_excerpt_with_a_way_back(shell, up):
    source = """
        import otel_diag
        with otel_diag.span("convert"):
            for n in range(10_001):
                with otel_diag.node(n, op="Odd" if n == 4321 else "Relu", inputs=[f"v{n}"], outputs=[f"v{n + 1}"]) as node:
                    if n == 4321: node.fail("no kernel", code="UNSUPPORTED_OPERATOR")
    """
    ui, env = up()
    shell.python(source, env=env | {"OTEL_TRACES_SAMPLER": "always_off"})
    done = shell.cli("open")
    assert "10,002 spans are slow to load" in done.stderr
    assert shell.cli("open").stdout == done.stdout
    with browser_page() as page:
        page.goto(done.stdout.strip())
        expect_visible(page, "node 4321 Odd: no kernel")
        page.locator(".detail-row").get_by_text("References").first.click()
        way_back = page.locator(".ReferencesList--Item", has_text="another trace").locator("a")
        whole = done.stderr.split()[-1]
        assert whole.startswith(f"{ui}/trace/{shell.latest().spans[0].start.trace.hex()}")
        assert way_back.evaluate("link => link.href").replace("/uiFind", "?uiFind") == whole


def test_a_tags_link_finds_runs_that_are_three_and_ten_days_old(shell, up):
    source = """
        import sys, time
        now = time.time_ns
        time.time_ns = lambda: now() - int(sys.argv[1]) * 86400 * 10**9
        import otel_diag
        if sys.argv[2:]:
            from opentelemetry import trace
            from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
            from opentelemetry.sdk.trace import TracerProvider, export
            trace.set_tracer_provider(provider := TracerProvider())
            provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
        with otel_diag.span(f"{sys.argv[1]} days old", kind="compile"), otel_diag.node(1, op="LRN") as node:
            node.fail("no kernel")
            print(node.url)
    """
    ui, env = up()
    env |= {"OTEL_SERVICE_NAME": "zoo"}
    shell.python(source, 10, env=env)
    shell.python(source, 3, env=env)
    hosted = shell.python(source, 0, "hosted", env=env).stdout.strip()
    assert hosted.startswith(ui)
    with browser_page() as page:
        page.goto(hosted)
        page.locator(".detail-row").get_by_text(re.compile("^(Tags|Attributes)")).first.click()
        page.goto(page.locator('a[title="Runs in which LRN failed"]').first.evaluate("link => link.href"))
        expect_visible(page, "3 Traces")
        page.get_by_text("10 days old").first.click()
        expect_visible(page, "zoo: 10 days old")
        expect_visible(page, "Total Spans 2")


def test_open_on_a_run_that_hangs_shows_the_node_in_which_it_hangs(shell, up):
    source = """
        import otel_diag, time
        with otel_diag.span("convert"):
            for n in range(3000):
                with otel_diag.node(n, op="Loop" if n == 2900 else "Relu"):
                    if n == 2900: print(flush=True); time.sleep(600)
    """
    up()
    shell.start(sys.executable, shell.write(source), env=ON).stdout.readline()
    with browser_page() as page:
        page.goto(shell.cli("open").stdout.strip())
        expect_visible(page, "diag.node.id = 2900")
