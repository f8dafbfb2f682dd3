"""However a script ends that knows nothing of otel_diag, every report gives the cause and the line."""

import os
import re
import signal
import sys

import pytest

from tests.support.answers import WITHOUT_NATIVE, Reports, marked_line, shows_line
from tests.support.programs import OTEL_DIAG

LIMIT_MEMORY = "import resource\nresource.setrlimit(resource.RLIMIT_AS, (300 << 20, 300 << 20))\n"
# Each has a script, and words that the cause must contain.
ENDINGS = {
    "missing module": ("import onnx_simplifier_9  # HERE", "ModuleNotFoundError onnx_simplifier_9"),
    "missing file": (
        "import pathlib\npathlib.Path('no/model.onnx').read_bytes()  # HERE",
        "FileNotFoundError no/model",
    ),
    "assertion": ("def check(n):\n    assert n == 4, 'rank is 3'  # HERE\ncheck(3)", "AssertionError rank"),
    "syntax error": ("print('never')\nmodel = = 1  # HERE", "SyntaxError"),
    "recursion": ("def walk():\n    walk()  # HERE\nwalk()", "RecursionError"),
    "one huge allocation": ("weights = bytearray(1 << 60)  # HERE", "MemoryError"),
    "memory used up": (LIMIT_MEMORY + "held = []\nwhile True: held.append(bytes(50_000))  # HERE", "MemoryError"),
    "control-C": ("import signal\nsignal.raise_signal(signal.SIGINT)  # HERE", "KeyboardInterrupt"),
    "sys.exit with text": ("import sys\ndef main():\n    sys.exit('no opset 99')  # HERE\nmain()", "opset"),
    "raised SystemExit": ("def main():\n    raise SystemExit('no opset 99')  # HERE\nmain()", "opset"),
    "exit in a with block": ("import sys\nwith open(__file__):\n    sys.exit('no opset 99')  # HERE", "opset"),
    "exit in a handler": (
        "import sys\ntry:\n    {}['conv1']  # HERE\nexcept KeyError:\n    sys.exit(4)",
        "KeyError conv1",
    ),
    "exit in a function's handler": (
        "import sys\ndef main():\n try: {}['conv1']  # HERE\n except KeyError: sys.exit(4)\nmain()",
        "KeyError conv1",
    ),
    "bare exit code": ("import sys\ndef main():\n    sys.exit(3)  # HERE\nmain()", "code 3"),
    "bare exit code after imports": ("import sys, traceback\nsys.exit(3)  # HERE", "code 3"),
    "usage error": (
        "import argparse\nparser = argparse.ArgumentParser()\nparser.add_argument('model')\nparser.parse_args()  # HERE",
        "required model",
    ),
    "hook that never returns": (
        "import os, sys\nsys.excepthook = lambda *_: (print('mine', flush=True), os._exit(5))\n1 / 0  # HERE",
        "ZeroDivisionError",
    ),
    "hook that raises": ("import sys\nsys.excepthook = lambda *_: [][0]\n1 / 0  # HERE", "ZeroDivisionError"),
    "segfault": ("import faulty\ndef forward():\n    faulty.segfault()  # HERE\nforward()", "SIGSEGV"),
    "segfault in a native thread": ("import faulty\nfaulty.segfault_in_thread()  # HERE", "SIGSEGV"),
    "segfault in a Python thread": (
        "import faulty, threading\ndef work():\n    faulty.segfault()  # HERE\nthreading.Thread(target=work).start()",
        "SIGSEGV",
    ),
    "C++ exception": ("import faulty\nfaulty.throw()  # HERE", "SIGABRT"),
    "stack overflow": ("import faulty\nfaulty.overflow()  # HERE", "SIGSEGV"),
    "terminated": ("import os, time\nos.kill(os.getpid(), 15); time.sleep(9)  # HERE", "SIGTERM"),
}


def without_addresses(text):
    """Python 3.14 prints the address of an exception for whose traceback it has no memory."""
    return re.sub(r"0x[0-9a-f]+", "0x", text)


def assert_answers(shell, http, path, words):
    location, text = marked_line(path)
    short_location = os.path.basename(location)
    reports = Reports(shell)
    (result,) = reports.sarif_results
    root = next(span for span in http.spans if "diag.command" in span.attributes)
    for answer in (reports.answer, result["message"]["text"], root.attributes["diag.error.summary"]):
        assert [word for word in words.split() if word not in answer] == []
    assert shows_line(reports.answer, short_location, text)
    assert reports.json["ending"]["source"] == location
    assert short_location in root.attributes["diag.error.summary"]
    place = result["locations"][0]["physicalLocation"]
    assert f"{place['artifactLocation']['uri']}:{place['region']['startLine']}" == short_location
    assert "0 failures" not in reports.text


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.quick("missing module")
def test_the_cause_and_the_line_are_given_and_the_program_is_unchanged(name, shell, http, faulty):
    source, words = ENDINGS[name]
    source = "print('started', flush=True)\n" + source
    untraced = shell.python(source, code=None)
    code = untraced.returncode if untraced.returncode >= 0 else 128 - untraced.returncode
    traced = shell.traced(source, env=http.env, code=code)
    assert traced.stdout == untraced.stdout
    could_print = "lost sys.stderr" not in untraced.stderr  # Python 3.14 may have no memory for its own traceback.
    assert not could_print or without_addresses(traced.stderr).startswith(
        without_addresses(untraced.stderr) + "\nprogram.py "
    )
    assert_answers(shell, http, shell.folder / "program.py", words)


@pytest.mark.parametrize("name", ["missing file", "segfault", "terminated"])
@pytest.mark.quick("missing file")
def test_the_same_holds_behind_a_shell(name, shell, http, faulty):
    source, words = ENDINGS[name]
    path = shell.write(source)
    shell.cli("run", "--", "sh", "-c", f"{sys.executable} {path} || exit 2", env=http.env, code=2)
    assert_answers(shell, http, path, words)


def test_memory_that_small_objects_used_up_is_named(shell):
    # Python may lack the room for a traceback, so the line is not always known.
    source = LIMIT_MEMORY.replace("300", "100") + "nodes = []\nwhile True: nodes.append({'index': len(nodes)})"
    assert "otel_diag" not in shell.traced(source, code=1).stderr
    assert "MemoryError" in Reports(shell).answer


def test_no_ending_makes_us_search_the_heap(shell):
    source = "import sys\nsys.addaudithook(lambda event, _: event.startswith('gc.') and print('search'))\nsys.exit(3)"
    assert shell.traced(source, code=3).stdout == ""


def test_a_module_that_is_run_with_dash_m(shell, http):
    path = shell.write("open('no/model.onnx')  # HERE", "tool.py")
    shell.cli("run", "--", sys.executable, "-m", "tool", env=http.env, code=1)
    assert_answers(shell, http, path, "FileNotFoundError")


@pytest.mark.parametrize("otel_diag", [OTEL_DIAG, WITHOUT_NATIVE], ids=["native", "plain"])
@pytest.mark.quick("native")
def test_a_hang_that_holds_the_gil_is_not_woken_by_the_search_for_it(otel_diag, shell, http):
    source = "import ctypes\nctypes.PyDLL(None).sleep(600)  # HERE\nprint('woken', flush=True)"
    done = shell.run(
        *otel_diag, "run", "--timeout", "2s", "--", sys.executable, shell.write(source), env=http.env, code=124
    )
    assert done.stdout == ""
    assert_answers(shell, http, shell.folder / "program.py", "timed out")


@pytest.mark.parametrize(
    ("command", "code", "headline"),
    [
        (["sh", "-c", "exit 3"], 3, "sh exited with code 3"),
        (["sh", "-c", "kill -SEGV $$"], 128 + signal.SIGSEGV, "sh was killed by SIGSEGV"),
        ([sys.executable, "-c", "import os; os._exit(7)"], 7, "python exited with code 7, through os._exit"),
    ],
)
@pytest.mark.quick("command0-3-sh exited with code 3")
def test_a_bad_ending_of_which_no_more_is_known_still_leads(command, code, headline, shell, http):
    assert shell.cli("run", "--", *command, env=http.env, code=code).stderr.startswith(f"\n{headline}")
    reports = Reports(shell)
    assert "0 failures" not in reports.text
    assert reports.sarif_results[0]["message"]["text"].startswith(headline)
    assert http.spans[-1].attributes["diag.error.summary"].startswith(headline)
