"""Fails each file and socket operation of the writer, reader and shipper, with each error, once and for a while.

After the fault has cleared, `send` must deliver every span that was not counted as dropped.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support import faults
from tests.support.receiver import Receiver


def try_scenario(scenario: faults.Scenario, exhaustive: bool) -> Counter[str]:
    totals: Counter[str] = Counter()
    with Receiver() as receiver:
        operations, _ = faults.run_once(scenario, faults.NO_FAULT, receiver)
        for fault in faults.faults_for(len(operations), seed=1, exhaustive=exhaustive):
            _, outcome = faults.run_once(scenario, fault, receiver)
            totals += outcome
            if faults.is_harmful(outcome):
                print(f"{scenario.name}: {fault} at {operations[fault.first]}: {dict(+outcome)}")
    print(f"{scenario.name}: {len(operations)} operations, {dict(totals)}", flush=True)
    return totals


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one seeded fault for each operation")
    exhaustive = not parser.parse_args().quick
    with ProcessPoolExecutor(2) as pool:
        totals = sum(pool.map(try_scenario, faults.SCENARIOS, [exhaustive] * len(faults.SCENARIOS)), Counter())
    print(f"in all: {dict(totals)}; lost silently: {totals['lost_silently']}")
    return int(faults.is_harmful(totals))


if __name__ == "__main__":
    sys.exit(main())
