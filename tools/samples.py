"""Runs the manual's samples, and writes their output into its pages: `python -m tools.samples [PAGE...]`.

A sample is a `console` block below a comment such as `<!-- sample torch: examples/x.py as export.py -->`. The comment
names the environment, and a script that is copied into a new folder. `<!-- sample -->` goes on in that folder. With
`answer` in place of `sample`, the block ends before the facts about the run. A `diff` block below `<!-- edit -->`
changes the script.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
import tempfile
from pathlib import Path

from tests.support.environments import ROOT
from tests.support.programs import LENDER, Shell, python_of

_BLOCK = re.compile(
    r"^<!-- (?P<kind>sample|answer|edit)(?: (?P<environment>\S+): (?P<script>\S+) as (?P<name>\S+))? -->\n"
    r"```\w+\n(?P<text>.*?)^```$",
    re.MULTILINE | re.DOTALL,
)
# These differ from run to run: ids, times, sizes, and the digits of an error that is only rounding.
_VARYING = re.compile(r"\b[0-9a-f]{16}\b|[\d.,]+ (?:ms|s|min|MiB|spans|trials?)\b|\de-\d+|cosine [\d.]+")


def pages() -> list[Path]:
    return [
        page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))) if _BLOCK.search(page.read_text())
    ]


def sessions_in(text: str) -> list[list[re.Match[str]]]:
    """The blocks that share a folder."""
    sessions: list[list[re.Match[str]]] = []
    for block in _BLOCK.finditer(text):
        if block["script"]:
            sessions.append([])
        sessions[-1].append(block)
    return sessions


def run_session(blocks: list[re.Match[str]], shell: Shell) -> list[str]:
    """The text that each block should have."""
    first = blocks[0]
    script = shell.folder / first["name"]
    script.write_text((ROOT / first["script"]).read_text().replace("  # GUILTY", ""))
    path = os.pathsep.join([os.path.dirname(python_of(first["environment"])), os.environ["PATH"]])
    variables = {"PATH": path, "PYTHONPATH": "", "TORCHINDUCTOR_CACHE_DIR": shell.folder, "ORT_DISABLE_TELEMETRY": "1"}
    texts = []
    for block in blocks:
        if block["kind"] == "edit":
            old, new = ("".join(re.findall(rf"^[{sign} ](.*\n)", block["text"], re.MULTILINE)) for sign in "-+")
            assert old in script.read_text(), f"{script.name} lacks {old!r}"
            script.write_text(script.read_text().replace(old, new))
            texts.append(block["text"])
            continue
        commands = re.findall(r"^\$ (.*)", block["text"], re.MULTILINE)
        outputs = (_output_of(each, shell, variables, is_cut=block["kind"] == "answer") for each in commands)
        texts.append("".join(f"$ {command}\n{output}" for command, output in zip(commands, outputs, strict=True)))
    return texts


def _output_of(command: str, shell: Shell, variables: dict[str, object], *, is_cut: bool) -> str:
    """Of `run`, it is our own part, without the script's own output."""
    program, *words = shlex.split(command)
    assert program == "otel-diag", command
    done = shell.run(*LENDER, *words, env=variables, code=None)
    output = done.stdout
    if words[0] == "run":
        headline = shell.cli("summary").stdout.partition("\n")[0]
        start = done.stderr.rfind(f"\n{headline}\n")
        output = done.stderr[start + 1 :] if start >= 0 else done.stderr.splitlines(keepends=True)[-1]
    return (output.partition("\nRun ")[0] if is_cut else output).replace(f"{shell.folder}/", "")


def comparable(text: str) -> str:
    return _VARYING.sub("#", text)


def rewrite(page: Path) -> None:
    text = page.read_text()
    for blocks in reversed(sessions_in(text)):
        with tempfile.TemporaryDirectory() as folder:
            made = run_session(blocks, Shell(Path(folder)))
        for block, new in reversed(list(zip(blocks, made, strict=True))):
            if comparable(new) != comparable(block["text"]):
                text = text[: block.start("text")] + new + text[block.end("text") :]
    page.write_text(text)


if __name__ == "__main__":
    for each in list(map(Path, sys.argv[1:])) or pages():
        rewrite(each)
