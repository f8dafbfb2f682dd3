"""The real Jaeger, collector and browser."""

import contextlib
import json
import shutil
import time
from pathlib import Path
from urllib.parse import urlencode

from otel_diag._jaeger import JaegerError, api, build

from .environments import CACHE
from .programs import missing

FREE_PORTS = ["--ui-port=0", "--http-port=0", "--grpc-port=0"]


def jaeger_binary():
    try:
        build.ui_assets()
        return build.cached_path() if build.cached_path().exists() else build.build()
    except JaegerError as error:
        missing(error)


def collector_binary():
    module = Path(__file__).with_name("otelcol")
    target = CACHE / f"otelcol-{sum(path.stat().st_size for path in module.iterdir())}" / "otelcol"
    try:
        return target if target.exists() else build.go_build(module, ".", target)
    except JaegerError as error:
        missing(error)


def with_attributes(span):
    def plain(value):
        ((kind, content),) = value.items()
        return int(content) if kind == "intValue" else content

    for holder in (span, *span.get("events", ())):
        holder["attributes"] = {each["key"]: plain(each["value"]) for each in holder.get("attributes", ())}
    return span


def trace_of(ui, trace):
    spans = api.spans_in(api.get(f"{ui}/api/v3/traces/{trace.hex()}"))
    return sorted(map(with_attributes, spans), key=lambda span: span["spanId"])  # Jaeger's order varies.


def search(ui, service, attributes):
    """The ids of the traces that a search in the UI finds."""
    query = {"service": service, "tags": json.dumps(attributes), "start": int((time.time() - 3600) * 1e6), "limit": 100}
    return {each["traceID"].zfill(32) for each in json.loads(api.get(f"{ui}/api/traces?{urlencode(query)}"))["data"]}


@contextlib.contextmanager
def browser_page():
    try:
        from playwright.sync_api import sync_playwright
    except ImportError as error:
        missing(error)
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or missing("chromium is not on PATH")
    quiet = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        offline = (
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"  # The page asks an outside host for a font.
        )
        browser = playwright.chromium.launch(executable_path=chromium, args=[*quiet, offline])
        try:
            yield browser.new_page(viewport={"width": 1280, "height": 800})
        finally:
            browser.close()


# A character counts only if it is the topmost thing at its place, so what is clipped, covered or scrolled away does not.
_VISIBLE_TEXT = """() => {
    const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
    const range = document.createRange();
    let text = "";
    while (walker.nextNode()) {
        const node = walker.currentNode;
        for (let at = 0; at < Math.min(node.length, 300); at++) {
            range.setStart(node, at);
            range.setEnd(node, at + 1);
            const box = range.getBoundingClientRect();
            const top = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
            text += box.width && top === node.parentElement ? node.data[at] : " ";
        }
        text += " ";
    }
    return text;
}"""


def visible_text(page):
    return " ".join(page.evaluate(_VISIBLE_TEXT).split())


if __name__ == "__main__":
    print(jaeger_binary(), collector_binary(), sep="\n")
