"""`summary --html`, in a real browser."""

import contextlib
import re
import sys
import zipfile
from html.parser import HTMLParser

import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_diag._conversion.onnx_model import OnnxModel
from otel_diag._graph.node import Node, redacted_surroundings
from otel_diag._journal.surroundings import NearbyNode
from otel_diag._report.html.layout import BOX_HEIGHT, lay_out
from otel_diag._settings.table import Settings
from otel_diag._values.capture import Capture
from tests.support.programs import EXAMPLE, ON, python_of
from tests.support.servers import browser_page, visible_text
from tests.verify.test_two_models import CHAIN, build, parsed

CHAIN_OF_NODES = """
    import ctypes, sys, otel_diag
    count, fault = int(sys.argv[1]), sys.argv[2]
    with otel_diag.span("net", kind="compile"):
        for at in range(count):
            with otel_diag.node(at, op=f"Op{at}", inputs=[f"v{at}"], outputs=[f"v{at + 1}"], output="[1,8]:float32",
                                source=f"{__file__}:2") as node:
                if at == count // 2 or fault == "everywhere":
                    ctypes.string_at(0) if fault == "crash" else node.fail("no converter")
"""


@pytest.fixture(scope="module")
def browser():
    with browser_page() as page:
        yield page.context.browser


@contextlib.contextmanager
def opened(browser, shell, **options):
    """The latest run's page. It must load nothing else and log nothing."""
    path = shell.folder / "report.html"
    path.write_text(shell.cli("summary", "--html").stdout)
    page = browser.new_page(viewport={"width": 1280, "height": 800}, **options)
    events = []
    for name in ("console", "pageerror", "dialog", "request"):
        page.on(name, lambda event: events.append(getattr(event, "url", event)))
    page.goto(path.as_uri())
    yield page
    assert events == [path.as_uri()]
    page.close()


def selected(page):
    return page.locator(".facts:visible").first.inner_text()


@pytest.mark.full
@pytest.mark.parametrize("has_javascript", [True, False])
def test_a_failure_is_visible_on_arrival_and_its_nodes_can_be_selected(has_javascript, browser, shell):
    shell.cli("run", "--", *EXAMPLE, "light:bvlc_alexnet", code=1)
    with opened(browser, shell, java_script_enabled=has_javascript) as page:
        text = visible_text(page)
        for part in ("UNSUPPORTED_OPERATOR in LRN", "has no NumPy implementation", "MaxPool", "[1,96,54,54]:float32"):
            assert part in text
        assert "UNSUPPORTED_OPERATOR" in selected(page)
        page.locator("label", has_text="MaxPool").click()
        assert "MaxPool" in selected(page) and "UNSUPPORTED_OPERATOR" not in selected(page)
        page.keyboard.press("ArrowUp")
        assert "UNSUPPORTED_OPERATOR" in selected(page)


@pytest.mark.full
def test_the_keyboard_alone_reaches_the_nodes_of_a_crash(browser, shell):
    shell.traced(CHAIN_OF_NODES, "9", "crash", code=139)
    with opened(browser, shell) as page:
        assert "stopped in Op4 (node 4) of net: SIGSEGV" in visible_text(page)
        for _ in range(2):
            page.keyboard.press("Tab")
        page.keyboard.press("ArrowUp")
        assert "Op3" in selected(page) and "count, fault =" in selected(page)


@pytest.mark.full
def test_the_answer_the_verdict_and_the_fix_of_a_torch_model_share_the_first_screen(browser, shell):
    source = """
        import torch
        class Net(torch.nn.Module):
            def forward(self, x):
                x = x.relu()
                x = x.double().atan()
                return x.float() + 1
        torch.onnx.export(Net().eval(), (torch.rand(2, 3),), "net.onnx")
    """
    shell.lend("run", "--fix", "--", python_of("torch"), shell.write(source))
    with opened(browser, shell) as page:
        text = visible_text(page)
        for part in ("net.onnx cannot run", "x = x.double().atan()", "Fix: 1 change", "[2,3]:float64"):
            assert part in text
        page.locator("label", has_text="relu").click()
        assert page.locator(".facts:visible .marked code").inner_text().strip() == "x = x.relu()"


@pytest.mark.full
@pytest.mark.parametrize(("gain", "scheme"), [(1.01, "dark"), (1.01, "light"), (1, "light")])
def test_a_verification_has_its_charts_and_every_text_has_contrast(gain, scheme, browser, shell):
    onnx.save(build(CHAIN, gain=1), shell.folder / "a.onnx")
    onnx.save(build(CHAIN, gain=gain), shell.folder / "b.onnx")
    shell.cli("verify", "a.onnx", "b.onnx", code=int(gain != 1))
    with opened(browser, shell, color_scheme=scheme) as page:
        text = visible_text(page)
        assert "The error of each output of b.onnx" in text
        assert ("Mul (node 1): 1%, a confirmed cause" in text) == (gain != 1)
        bar, limit = (page.locator(f".track .{name}").bounding_box() for name in ("bar", "limit"))
        assert (bar["x"] + bar["width"] > limit["x"]) == (gain != 1)
        colours = page.evaluate(COLOURS)
        assert min(contrast(*pair) for pair in colours) >= 4.5
        assert (luminance(colours[0][1]) < 0.1) == (scheme == "dark")


COLOURS = """() => [...document.querySelectorAll("main *")].filter(each => each.textContent.trim()).map(each => {
    let behind = each;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    return [getComputedStyle(each).color, getComputedStyle(behind).backgroundColor];
})"""


def luminance(colour):
    shares = (int(each) / 255 for each in re.findall(r"\d+", colour))
    red, green, blue = (((each + 0.055) / 1.055) ** 2.4 for each in shares)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def contrast(*colours):
    darker, lighter = sorted(map(luminance, colours))
    return (lighter + 0.05) / (darker + 0.05)


@pytest.mark.full
@pytest.mark.parametrize(("count", "fault"), [(50_000, "once"), (5_000, "everywhere")])
def test_the_page_of_a_large_model_is_small(count, fault, shell):
    shell.python(CHAIN_OF_NODES, str(count), fault, env=ON)
    page = shell.cli("summary", "--html").stdout
    assert len(page) < (30_000 if fault == "once" else 250_000)
    assert f"<b>Op{count // 2 + 2 if fault == 'once' else 2}</b>" in page


def recorded_picture(model, position):
    node = OnnxModel(model).describe_at(position).detailed()
    return redacted_surroundings(node, Capture(Settings()))


def test_the_values_that_join_a_wide_node_to_the_picture_are_kept_with_their_inferred_shapes():
    parts = ", ".join(f"v{n}" for n in range(12))
    model = parsed(f"g (float[12] x) => (float[1] z) {{ {parts} = Split<num_outputs=12>(x) y = Neg(v10) z = Relu(y) }}")
    negation, split, _ = recorded_picture(model, 1)
    assert (negation.outputs, split.outputs["v10"]) == ({"y": "[1]:float32"}, "[1]:float32")
    assert (len(split.outputs), split.has_more_values, negation.has_more_values) == (8, True, False)


@pytest.mark.parametrize(
    ("line", "capture", "is_recorded"),
    [("f(x)", "values", True), ("f(x)", "none", False), ("f(x, 'a3f5c9d1e7b24680a3f5c9d1')", "values", False)],
)
def test_a_neighbours_line_is_recorded_only_if_it_is_safe(line, capture, is_recorded):
    node = Node(0, "Neg", surroundings=lambda: [NearbyNode(source_text="-y"), NearbyNode(source_text=line)])
    centre, neighbour = redacted_surroundings(node, Capture(Settings({"capture": capture})))
    assert (centre.source_text, neighbour.source_text) == ("-y", line if is_recorded else None)


def test_nodes_that_give_one_name_to_their_results_stay_apart(shell):
    source = """
        import otel_diag
        with otel_diag.span("net", kind="compile"):
            for at, op in enumerate("ABAB"):
                with otel_diag.node(at, op=op, inputs=["h"], outputs=["h"]) as node:
                    at == 2 and node.fail("no")
    """
    shell.python(source, env=ON)
    page = shell.cli("summary", "--html").stdout
    assert (re.findall(r"<b>(\w)</b>", page), page.count("marker-end")) == (list("ABAB"), 3)


class Parsed(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.names, self.text = set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.names |= {tag, *dict(attributes)}

    def handle_data(self, data):
        self.text += data


def test_recorded_text_stays_text_also_in_a_bundle(shell):
    source = r"""
        import otel_diag
        text = "</pre></title>\"'><img src=x onerror=alert(1)> {{7*7}} \u00e9 ##[group] \x1b[31"
        with otel_diag.span(text, kind="compile"):
            with otel_diag.node(1, op=text, outputs=[text], output=text): pass
            with otel_diag.node(text, op=text, name=text, module=text, source=text + ":1", inputs=[text]) as node:
                node.fail(text + "\n::error::x", code=text)
    """
    shell.python(source, env=ON)
    shell.cli("bundle", "-o", "run.zip")
    page = shell.cli("summary", "--html").stdout
    with zipfile.ZipFile(shell.folder / "run.zip") as archive:
        assert archive.read("summary.html").decode() == page[:-1]
    found = Parsed(page)
    assert page.isascii() and "\x1b" not in page and "##[" not in page
    assert found.names.isdisjoint(["img", "onerror", "src", "script"])
    assert "<img src=x onerror=alert(1)> {{7*7}} \u00e9 ##[group]" in found.text


def test_a_traced_program_loads_no_library_for_drawing(shell):
    source = "import sys, otel_diag\nwith otel_diag.node(1) as node: node.fail('x')\nprint(*sys.modules)"
    loaded = shell.cli("run", "--", sys.executable, shell.write(source)).stdout.split()
    assert "otel_diag" in loaded and {"jinja2", "grandalf"}.isdisjoint(loaded)


@given(st.lists(st.floats(6, 19), min_size=1, max_size=12), st.data())
def test_no_two_boxes_overlap_whatever_the_edges(widths, data):
    position = st.integers(0, len(widths) - 1)
    edges = [(a, b) for a, b in data.draw(st.sets(st.tuples(position, position), max_size=16)) if a != b]
    layout = lay_out(widths, edges)
    boxes = [(x, y, width) for (x, y), width in zip(layout.corners, widths, strict=True)]
    assert len(layout.paths) == len(edges)
    for number, (x, y, width) in enumerate(boxes):
        assert 0 <= x <= layout.width - width and 0 <= y <= layout.height - BOX_HEIGHT
        assert all(y != top or x + width <= left or left + other <= x for left, top, other in boxes[:number])
