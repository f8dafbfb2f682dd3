"""Runs the conversions in tests/cases plainly and under `run`, and prints which parts of the answer each way gave.

`python benchmarks/scoreboard.py [--torch ENVIRONMENT] [SCRIPT...]` runs only some, or runs them on another torch.
With `--fix` it prints for how many faulty cases `run --fix` finds a fix, and whether each fix holds.
"""

from __future__ import annotations

import argparse
import atexit
import random
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tests.support.cases import Case, FixScore, Score, all_cases, run_plainly, run_traced, try_fix, try_reproducers
from tests.support.environments import environment
from tests.support.planted import PLANTS, planted_script
from tests.support.programs import Shell

COLUMNS = ("case", "outcome", "plain: words", "line", "run: words", "line", "gate", "same as plain", "answer")


def score(case: Case, python: str) -> tuple[Score, Score, bool, list[tuple[str, bool, str]]]:
    """The plain output's score, that of the summary, whether the program did the same, and its reproducers."""
    with tempfile.TemporaryDirectory() as folder:
        shell = Shell(Path(folder))
        plain_score, plain_effects = run_plainly(case, shell, python)
        traced_score, traced_effects = run_traced(case, shell, python)
        reproducers = try_reproducers(shell)
    return plain_score, traced_score, plain_effects == traced_effects, reproducers


def planted_cases() -> list[Case]:
    folder = Path(tempfile.mkdtemp(prefix="planted-"))
    atexit.register(shutil.rmtree, folder)
    scripts = {folder / f"planted_{tool}_{seed}.py": planted_script(tool, seed) for tool in PLANTS for seed in (2, 3)}
    for path, text in scripts.items():
        path.write_text(text)
    return list(map(Case, scripts))


def score_fixes(cases: list[Case], pythons: dict[str, str], reports: Path | None) -> int:
    def score_fix(case: Case) -> FixScore:
        with tempfile.TemporaryDirectory() as folder:
            return try_fix(case, Shell(Path(folder)), pythons[case.environment])

    print("| case | outcome | fix | seconds |\n|" + " --- |" * 4)
    scores = []
    with ThreadPoolExecutor(2) as pool:
        for case, each in zip(cases, pool.map(score_fix, cases), strict=True):
            kind = "verified" if each.is_compared else "converts"
            result = kind if each.holds else "FAILS" if each.is_offered else "none"
            print(f"| {case.name} | {case.outcome} | {result} | {each.seconds:.0f} |", flush=True)
            scores.append(each)
            if reports:
                reports.mkdir(parents=True, exist_ok=True)
                (reports / f"{case.name}.txt").write_text(each.text)
    held = [each for each in scores if each.holds]
    broken = sum(each.is_offered for each in scores) - len(held)
    print(f"\nOf {len(cases)} faulty cases, {len(held)} get a fix that holds.")
    print(f"For {sum(not each.is_compared for each in held)} of those, only the conversion can be checked here.")
    print(f"Of the offered fixes, {broken} fail the check.")
    return 1 if broken else 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", default="torch", help="the name of an environment in tests/support/environments.py")
    parser.add_argument("--converters", default="converters", help="the same for the cases of the other converters")
    parser.add_argument("--fix", action="store_true", help="score `run --fix` on the cases that fail or differ")
    parser.add_argument("--sample", type=int, metavar="COUNT", help="run only so many cases, chosen at random")
    parser.add_argument("--seed", type=int, default=0, help="that of --sample")
    parser.add_argument("--reports", type=Path, metavar="FOLDER", help="where to keep what --fix has printed")
    parser.add_argument("scripts", nargs="*", type=Path)
    arguments = parser.parse_args()
    cases = [Case(path.resolve()) for path in arguments.scripts] or [*all_cases("**/*.py"), *planted_cases()]
    cases = [each for each in cases if not arguments.fix or each.outcome in ("fails", "differs")]
    if arguments.sample:
        cases = random.Random(arguments.seed).sample(cases, arguments.sample)
    names = {"torch": arguments.torch, "converters": arguments.converters}
    pythons = {name: str(environment(names[name]) / "bin" / "python") for name in {case.environment for case in cases}}
    if arguments.fix:
        return score_fixes(cases, pythons, arguments.reports)

    print("|", " | ".join(COLUMNS), "|\n|" + " --- |" * len(COLUMNS))
    right_plainly = right_traced = faulty = wrong = misleading = unexpected = 0
    reproducers = []
    with ThreadPoolExecutor(2) as pool:
        scores = pool.map(lambda case: score(case, pythons[case.environment]), cases)
        for case, (plain, traced, is_same, tried) in zip(cases, scores, strict=True):
            is_right = traced.is_right and is_same
            miss = "known miss" if case.known_miss else "MISS"
            answer = "right" if is_right else "MISLEADS" if traced.misleads else miss
            misleading += traced.misleads
            unexpected += answer.isupper()
            marks = (plain.has_words, plain.has_lines, traced.has_words, traced.has_lines, traced.has_gate, is_same)
            cells = [case.name, case.outcome, *("yes" if mark else "no" for mark in marks)]
            print("|", " | ".join([*cells, answer]), "|", flush=True)
            wrong += not is_right
            reproducers += [(case.name, *each) for each in tried]
            if case.outcome != "healthy":
                faulty += 1
                right_plainly += plain.is_right
                right_traced += is_right
    print(f"\nOf {faulty} faulty cases, the plain output answers {right_plainly} and the summary {right_traced}.")
    print(f"Of {len(cases) - faulty} healthy ones, {wrong - (faulty - right_traced)} draw a finding or are changed.")
    print(f"Of the {wrong} results that are not right, {misleading} mislead.")
    print(f"Of {len(reproducers)} failed nodes, {sum(each[2] for each in reproducers)} have a reproducer that works.")
    for name, op, works, last_message in reproducers:
        if not works:
            print(f"  {name}, {op}: {last_message}")
    return 1 if unexpected else 0


if __name__ == "__main__":
    sys.exit(main())
