"""Runs the scripts in tests/cases, and scores what a user reads. tests/cases/README.md gives their format."""

import hashlib
import re
import shutil
import subprocess
import time
from pathlib import Path
from typing import NamedTuple

from .environments import ROOT

MOST_OTHER_LINES = 2
SECONDS_FOR_A_HANG = 30


class Case:
    def __init__(self, path):
        self.path = path
        self.name = path.stem
        lines = path.read_text().splitlines()
        expectation = next(line for line in lines if line.startswith("# expect:"))
        _, _, self.environment, self.outcome, *words = expectation.split(maxsplit=4)
        self.word_groups = [[word.strip() for word in group.split(",")] for each in words for group in each.split("|")]
        self.module = next((line.partition(":")[2].strip() for line in lines if line.startswith("# module:")), None)
        self.known_miss = next((line.partition(":")[2].strip() for line in lines if line.startswith("# miss:")), None)
        self.guilty_lines = {number for number, line in enumerate(lines, 1) if line.endswith("# GUILTY")}

    def has_words(self, text):
        """The script's name and its own lines are left out, since they would give the words away."""
        text = re.sub(r"(?m)^ +>? +\d+ \| .*", "", text.replace(self.name, ""))
        for line in self.path.read_text().splitlines():
            text = text.replace(line.strip(), "") if len(line.strip()) > 20 else text
        return all(any(word in text.lower() for word in group) for group in self.word_groups)

    def has_lines(self, numbers):
        return bool(self.guilty_lines & numbers) if self.outcome == "hangs" else self.guilty_lines <= numbers


def all_cases(pattern="*.py"):
    return list(map(Case, sorted((ROOT / "tests" / "cases").glob(pattern))))


class Score(NamedTuple):
    has_words: bool
    has_lines: bool
    has_gate: bool = True
    text: str = ""
    misleads: bool = False

    @property
    def is_right(self):
        return self.has_words and self.has_lines and self.has_gate and not self.misleads


class Effects(NamedTuple):
    """What a program did, which tracing must not change."""

    exit_code: int
    stdout: str
    exception: list
    files: dict


def _environment(shell):
    return {"PYTHONHASHSEED": "0", "TORCHINDUCTOR_CACHE_DIR": shell.folder / "inductor", "ORT_DISABLE_TELEMETRY": "1"}


def _effects(done, shell):
    files = {}
    for path in shell.folder.glob("*.onnx*"):
        files[path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
        path.unlink()
    shutil.rmtree(shell.folder / "inductor", ignore_errors=True)
    code = done.returncode if done.returncode >= 0 else 128 - done.returncode
    exceptions = re.findall(
        r"^[\w.]+(?:Error|Exception|Fail|Unsupported|Argument|Graph|Implemented): .*", done.stderr, re.M
    )
    # Our own summary follows the program's output, and indents all that it quotes.
    stdout = re.sub(r"\(\+?\d\d:\d\d\)", "", done.stdout)  # LiteRT prints how long each stage took.
    return Effects(code, stdout, [re.sub(r"0x[0-9a-f]+|/tmp/tmp\w+", "", each) for each in exceptions], files)


def run_plainly(case, shell, python):
    """The score of the program's own output, in which a marked line counts wherever it is mentioned."""
    try:
        timeout = SECONDS_FOR_A_HANG if case.outcome == "hangs" else 300
        done = shell.run(python, case.path, env=_environment(shell), code=None, timeout=timeout)
    except subprocess.TimeoutExpired:
        return Score(False, False), None
    text = done.stdout + done.stderr
    numbers = set(map(int, re.findall(rf'{case.path.name}(?::|", line |\()(\d+)', text)))
    return Score(case.has_words(text), case.has_lines(numbers), text=text), _effects(done, shell)


def run_traced(case, shell, python):
    flags = ["--timeout", f"{SECONDS_FOR_A_HANG}s"] if case.outcome == "hangs" else []
    verify = ["--verify"] if case.outcome in ("differs", "healthy") else []
    done = shell.lend("run", *flags, *verify, "--", python, case.path, env=_environment(shell), code=None)
    gate = "error" if case.outcome in ("fails", "hangs", "differs") else "warning"
    report = shell.cli("summary", "--fail-on", gate, code=None)
    has_gate = report.returncode == (0 if case.outcome == "healthy" else 1) and "otel_diag:" not in done.stderr

    summary = shell.json("summary")
    has_gate &= case.outcome != "healthy" or "matches" in [each["verdict"] for each in summary["verifications"]]
    sources = set(_sources_in([summary[key] for key in ("failures", "warnings", "unfinished")]))
    numbers = {int(each.rpartition(":")[2]) for each in sources if Path(each.rpartition(":")[0]) == case.path}
    has_lines = case.has_lines(numbers) and len(sources) - len(case.guilty_lines & numbers) <= MOST_OTHER_LINES
    if case.module:
        has_lines &= f".{case.module}." in f".{((summary['first_failure'] or {}).get('node') or {}).get('module')}."
    answer = report.stdout.partition("\nRun ")[0]
    misleads = not has_gate or _leads_with_innocent_line(case, summary)
    score = Score(case.has_words(answer), has_lines, has_gate, report.stdout, misleads)
    return score, None if flags else _effects(done, shell)


def _leads_with_innocent_line(case, summary):
    """The script's own call of the converter, which is all that a failure without a node shows, blames nothing."""
    lead = summary["first_failure"] or next(iter(summary["unfinished"]), None)
    if case.outcome not in ("fails", "differs") or not (lead and lead["source"]):
        return False
    places = [each.rpartition(":") for each in (lead["source"], lead["caller"]) if each]
    numbers = {int(number) for file, _, number in places if Path(file) == case.path}
    is_in_model = lead["node"] or any(
        case.path.read_text().splitlines()[each - 1].startswith(" " * 8) for each in numbers
    )
    return bool(is_in_model) and case.guilty_lines.isdisjoint(numbers)


def try_reproducers(shell):
    """For each kind of failed node in the latest run: its op, and whether a short script makes it fail again."""
    results = []
    for failure in shell.json("summary")["failures"]:
        for node in failure["nodes"][:1]:
            done = shell.cli("repro", "--node", node["id"], "-o", "repro", env=_environment(shell), code=None)
            has_come_back = "the same failure came back" in done.stderr
            most_lines = 25 * len(failure["nodes"][: 1 if failure["count"] > 1 else 2])
            is_short = (
                has_come_back and len((shell.folder / "repro" / "repro.py").read_text().splitlines()) < most_lines
            )
            results.append((failure["op"], is_short, done.stderr.strip().splitlines()[-1]))
    return results


class FixScore(NamedTuple):
    is_offered: bool
    holds: bool  # `python fix.py SCRIPT` succeeds without otel_diag, and `run --verify` of that finds no failure.
    is_compared: bool  # The numbers were compared, which takes a runtime that runs here.
    seconds: float
    text: str


def try_fix(case, shell, python):
    options = {"env": _environment(shell), "code": None, "timeout": 1200}
    started = time.monotonic()
    searched = shell.lend("run", "--fix", "--", python, case.path, **options)
    seconds, text = time.monotonic() - started, searched.stderr
    if not (shell.folder / "fix.py").exists():
        return FixScore(False, False, False, seconds, text)
    plain = shell.run(python, "fix.py", case.path, **options | {"env": options["env"] | {"PYTHONPATH": ""}})
    if plain.returncode:
        return FixScore(True, False, False, seconds, f"{text}\npython fix.py:\n{plain.stderr[-3000:]}")
    checked = shell.lend("run", "--verify", "--", python, "fix.py", case.path, **options)
    holds = shell.cli("summary", "--fail-on", "error", code=None).returncode == 0
    is_compared = {each["verdict"] for each in shell.json("summary")["verifications"]} == {"matches"}
    return FixScore(True, holds, is_compared, seconds, f"{text}\nrun --verify:\n{checked.stderr[-3000:]}")


def _sources_in(value):
    if isinstance(value, dict):
        yield from filter(None, [value.get("source")])
        value = list(value.values())
    if isinstance(value, list):
        for each in value:
            yield from _sources_in(each)
