import os
from pathlib import Path

from otel_diag._platform.processes import birth_of, is_alive


def test_a_process_is_known_by_the_birth_that_release_0_1_stored():
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    ticks = int(Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    assert is_alive(os.getpid(), f"{boot} {ticks}")
    assert not is_alive(os.getpid(), f"{boot} {ticks + 1}")


def test_a_process_that_has_ended_is_not_alive_even_before_it_is_reaped(shell):
    process = shell.start("cat")
    birth = birth_of(process.pid)
    assert is_alive(process.pid, birth)
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert not is_alive(process.pid, birth)
