"""`%load_ext otel_diag` on a real IPython kernel."""

import sys

import pytest

from tests.support.answers import shows_line
from tests.support.servers import browser_page

pytestmark = pytest.mark.full

CONVERTER = """import otel_diag
@otel_diag.traced
def convert(op):
    raise NotImplementedError(f"no converter for {op}")
"""


@pytest.fixture
def run_cell(shell):
    """Gives a function that runs a cell, and returns all that the cell printed."""
    from jupyter_client.manager import KernelManager

    manager = KernelManager(
        transport="ipc", connection_file=str(shell.folder / "kernel.json"), ip=str(shell.folder / "k")
    )
    manager.kernel_spec.argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel(env=shell.environment({"IPYTHONDIR": shell.folder}), cwd=shell.folder)
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(60)

    def run_cell(source):
        messages = []
        client.execute_interactive(source, output_hook=messages.append, timeout=120)
        run_cell.shown = [each["content"]["data"] for each in messages if each["msg_type"] == "display_data"]
        return "".join(each["content"]["text"] for each in messages if each["msg_type"] == "stream")

    yield run_cell
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_summary_is_under_the_cell_that_failed_and_covers_only_that(run_cell, shell):
    assert run_cell(CONVERTER) == ""
    assert run_cell("%load_ext otel_diag") == ""
    first = run_cell("convert('LRN')")
    assert shows_line(first, "Cell In[1]:4", 'raise NotImplementedError(f"no converter for {op}")')
    assert first.startswith("Cell In[3] failed: NotImplementedError")
    assert "ipykernel" not in first

    assert run_cell("otel_diag.traced(abs)(1);") == ""
    assert run_cell("otel_diag.traced(abs)(1); misspelt_name") == ""
    second = run_cell("try: convert('GRU')\nexcept NotImplementedError: pass")
    assert "no converter for GRU" in second
    assert "LRN" not in second

    trace = second.partition("otel-diag open ")[2].split()[0]
    assert [each["message"] for each in shell.json("summary", trace)["failures"]] == ["no converter for GRU"]
    assert run_cell("%unload_ext otel_diag") + run_cell("convert('LSTM')") == ""


def test_a_failed_node_has_its_picture_under_the_cell(run_cell, shell):
    shell.write("raise ImportError", "jinja2.py")  # No file beside the notebook may be imported.
    run_cell("%load_ext otel_diag")
    cell = """import otel_diag
with otel_diag.span("net", kind="compile"):
    with otel_diag.node(0, op="Relu", inputs=["x"], outputs=["y"], module="stem"): pass
    with otel_diag.node(1, op="LRN", inputs=["y"], outputs=["z"]): 1 / 0"""
    assert "ZeroDivisionError in LRN (node 1)" in run_cell(cell)
    (shown,) = run_cell.shown
    with browser_page() as page:
        page.set_content(shown["text/html"])
        frame = page.frame_locator("iframe")
        frame.locator("label", has_text="Relu").click()
        assert "stem" in frame.locator(".facts:visible").inner_text()
    assert run_cell("import sys; print('grandalf' in sys.modules)") == "False\n"


def test_the_integrations_are_on(run_cell):
    run_cell("%load_ext otel_diag")
    assert (
        run_cell(
            "from otel_diag.integrations._loading import registry as _registry\nprint('torch_onnx' in _registry._undo_by_name)"
        )
        == "True\n"
    )
