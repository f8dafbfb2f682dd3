"""Trials on real processes, with a small converter of ONNX models whose faults each test chooses."""

import os
import pty
import re
import signal
import sys
import textwrap

import psutil
import pytest

from tests.support.environments import ROOT
from tests.support.programs import OTEL_DIAG, wait_until

CONVERTER = """
import os, pathlib, signal, time
def convert(model, fault):
    ops = [node.op_type for node in model.graph.node]
    is_trial = model.graph.name == "cut"
    exec(fault)
"""
INTEGRATION = """
from otel_diag.integrations import Converter
class Tiny(Converter):
    target = "tiny"
    def install(self):
        self.wrap_conversion("tiny:convert")
    def convert(self, graph, inputs, stages):
        import tiny
        return tiny.convert(graph.model(), **stages[0].options)
"""
PROGRAM = """
import os, sys, onnx, tiny
ops = "Relu Sin Neg Cos Abs Exp Tan Floor Ceil Sign Tanh Relu".split()
lines = " ".join(f"v{number + 1} = {op}(v{number})" for number, op in enumerate(ops))
model = onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]> g(float[2] v0) => (float[2] v12) {%s}' % lines)
try:
    tiny.convert(model, sys.argv[1])
except ValueError:
    if "catch" not in sys.argv:
        raise
print("children:", open(f"/proc/self/task/{os.getpid()}/children").read())
"""
AT_TAN = "if 'Tan' in ops: raise ValueError('it went wrong')"
# The program's own conversion and the first two trials fail. The third says that it has begun, and never ends.
STUCK_IN_THIRD_TRIAL = """
if is_trial and len(ops) < 6:
    pathlib.Path(os.environ["BEGUN"]).write_text(os.getcwd())
    while True: pass
if 'Neg' in ops: raise ValueError('it went wrong')
"""


@pytest.fixture
def command(shell):
    shell.write(CONVERTER, "tiny.py")
    shell.write(INTEGRATION, "tracing.py")
    program = shell.write(PROGRAM)

    def command(fault, *flags, catch=False):
        run = ["run", "--integrations=tracing.py:Tiny", *flags, "--", sys.executable, program, fault]
        return [*OTEL_DIAG, *run, *["catch"] * catch]

    return command


def answer(shell):
    summary = shell.json("summary")
    (group,) = summary["failures"] or summary["unfinished"]
    ops = [node["op"] for node in group.get("nodes", [group.get("node")]) if node]
    return ops, group["certainty"], " ".join(group["remarks"])


def outcomes(shell):
    return [span.get("diag.trial.outcome") for span in shell.latest().spans if span.name.startswith("trial of")]


def helpers_of(shell):
    found = psutil.process_iter(["cmdline", "status"])
    return [
        each
        for each in found
        if str(shell.folder) in " ".join(each.info["cmdline"] or ()) and each.info["status"] != "zombie"
    ]


def test_the_node_is_confirmed_and_each_trial_is_a_span(shell, command, http):
    done = shell.run(*command(AT_TAN), env=http.env, code=1)
    assert (
        "ValueError in Tan (node 6)" in done.stderr
        and "confirmed: this node alone fails in the same way" in done.stderr
    )
    trials = [span for span in http.spans if span.name.startswith("trial of")]
    assert [span.attributes["diag.trial.nodes"] for span in trials] == [12, 6, 3, 1, 0]
    (located,) = [span for span in http.spans if span.attributes.get("diag.error.certainty") == "confirmed"]
    assert located.attributes["diag.node.op"] == "Tan"
    assert any("node 6 Tan" in span.attributes.get("diag.error.summary", "") for span in http.spans)
    assert shell.json("runs")[0]["errors"] == 1


@pytest.mark.parametrize(
    ("fault", "ops", "words"),
    [
        ("if {'Sin', 'Tan'} <= {*ops}: raise ValueError('bad pair')", ["Tan", "Sin"], "these 2 nodes together fail"),
        ("if 'Tan' in ops[:-1]: raise ValueError('bad use')", ["Tan"], "once another node uses the result"),
        ("raise ValueError('bad option')", [], "no node is to blame"),
        ("if not is_trial: raise ValueError('only once')", [], "the failure did not come back"),
        (f"{AT_TAN}\nif 'Sin' in ops: raise ValueError('something else')", ["Tan"], "this node alone"),
        (f"{AT_TAN}\nif 'Sin' in ops: os.abort()", ["Tan"], "this node alone"),
        (f"{AT_TAN}\nif 'Sin' in ops: os._exit(0)", ["Tan"], "this node alone"),
        (f"{AT_TAN}\nif 'Sin' in ops: time.sleep(999)", ["Tan"], "this node alone"),
    ],
    ids=["two nodes", "any user", "no node", "not repeated", "other failure", "crash", "exit", "hang"],
)
@pytest.mark.quick("crash")
def test_the_answer_says_what_was_shown(fault, ops, words, shell, command):
    shell.run(*command(fault), code=1)
    found, certainty, remarks = answer(shell)
    assert (found, certainty) == (ops, "confirmed" if ops else None) and words in remarks


@pytest.mark.parametrize(
    ("flags", "catch", "has_trials"),
    [
        ([], True, False),
        (["--trial-time=0"], False, False),
        (["--trial-time=30"], True, True),
        (["--verify"], True, True),
    ],
    ids=["caught", "off", "caught and asked", "caught and verified"],
)
@pytest.mark.quick("caught and asked")
def test_when_trials_run(flags, catch, has_trials, shell, command):
    done = shell.run(*command(AT_TAN, *flags, catch=catch), code=0 if catch else 1)
    assert bool(outcomes(shell)) == has_trials and answer(shell)[0] == ["Tan"] * has_trials
    assert done.stdout == "children: \n" * catch


@pytest.mark.parametrize("seconds", ["", "30"], ids=["unasked", "asked"])
@pytest.mark.quick("unasked")
def test_outside_run_there_are_trials_only_if_they_are_asked_for(seconds, shell, command):
    env = {"OTEL_DIAG_ENABLED": "true", "OTEL_DIAG_INTEGRATIONS": "tracing.py:Tiny", "OTEL_DIAG_TRIAL_TIME": seconds}
    shell.run(sys.executable, shell.write(f"import otel_diag\n{PROGRAM}"), AT_TAN, env=env, code=1)
    assert answer(shell)[0] == ["Tan"] * bool(seconds)


@pytest.mark.parametrize("flags", [["--trial-time=30"], []], ids=["asked", "unasked"])
@pytest.mark.quick("asked")
def test_a_native_crash_is_located_if_trials_are_asked_for(flags, shell, command):
    shell.run(*command("if 'Exp' in ops: os.kill(os.getpid(), signal.SIGSEGV)", *flags), code=139)
    assert answer(shell)[:2] == ((["Exp"], "confirmed") if flags else ([], None))


def test_trials_write_and_print_nothing_and_leave_no_process(shell, command):
    temporary = shell.folder / "tmp"
    temporary.mkdir()
    fault = f"if is_trial: print('noise'); os.write(2, b'noise'); open('weights.bin', 'w').close()\n{AT_TAN}"
    done = shell.run(*command(fault), env={"TMPDIR": temporary}, code=1)
    assert answer(shell)[0] == ["Tan"] and "noise" not in done.stdout + done.stderr.partition("\nRun ")[0]
    assert not [*temporary.iterdir(), *shell.folder.rglob("weights.bin")]
    wait_until(lambda: not helpers_of(shell))


def start_stuck(shell, command, *flags, **options):
    begun = shell.folder / "begun"
    process = shell.start(*command(STUCK_IN_THIRD_TRIAL, *flags), env={"BEGUN": begun}, **options)
    return process, wait_until(lambda: begun.exists() and begun.read_text())


@pytest.mark.parametrize("stop", ["Ctrl-C", "--trial-time"])
@pytest.mark.quick("Ctrl-C")
def test_a_search_that_is_stopped_lists_the_suspects_and_leads_with_none(stop, shell, command):
    process, scratch = start_stuck(shell, command, *["--trial-time=6"] * (stop != "Ctrl-C"))
    if stop == "Ctrl-C":
        process.send_signal(signal.SIGINT)
    assert f"narrowed it to 6 nodes when {stop} stopped them" in process.communicate()[1]
    failure = shell.json("summary")["first_failure"]
    assert (process.returncode, failure["node"], len(failure["suspects"])) == (1, None, 6)
    assert not os.path.exists(scratch)


def test_nothing_is_left_if_run_is_killed(shell, command):
    process, scratch = start_stuck(shell, command)
    process.kill()
    wait_until(lambda: not helpers_of(shell), seconds=20)
    assert not os.path.exists(scratch)


@pytest.mark.full
def test_a_helper_that_waits_goes_when_run_is_killed(shell, command):
    shell.write(f"{PROGRAM}sys.stdout.flush(); sys.stdin.read()")
    process = shell.start(*command(AT_TAN, "--trial-time=30", catch=True))
    process.stdout.readline()
    process.kill()
    process.stdin.close()
    wait_until(lambda: not helpers_of(shell), seconds=20)


@pytest.mark.full
def test_a_terminal_shows_progress(shell, command):
    reading, terminal = pty.openpty()
    shell.start(*command(AT_TAN), stderr=terminal)
    os.close(terminal)
    shown = b""
    while b"Next:" not in shown:
        shown += os.read(reading, 4096)
    os.close(reading)
    assert b"finding the node: trial 2, 12 nodes left (Ctrl-C stops)" in shown


def test_the_guides_converter_gets_trials_from_convert_and_run_alone(shell):
    guide = (ROOT / "docs" / "how-to" / "integration.md").read_text()
    shell.write(
        next(each for each in re.findall(r"```python\n(.*?)```", guide, re.S) if "(Converter)" in each), "tracing.py"
    )
    source = f"""
        import pathlib, sys, numpy, onnx
        sys.path.insert(0, {str(ROOT / "examples")!r})
        import convert
        text = "g(float[n,4] x) => (float[2,4] y) <int64[2] shape = {{2, 4}}> {{a = Relu(x) b = Reshape(a, shape) y = Relu(b)}}"
        onnx.save(onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]>' + text), "model.onnx")
        converted, _ = convert.convert(pathlib.Path("model.onnx"))
        converted(x=numpy.ones((3, 4), "float32"))
    """
    shell.traced(source, flags=["--integrations=tracing.py:NumPyConverter"], code=1)
    assert answer(shell)[:2] == (["Reshape"], "confirmed")


SESSION = """
import contextlib, gc, os, tempfile, threading, warnings, weakref, numpy, onnx, onnxruntime
def model(text):
    return onnx.parser.parse_model('<ir_version: 9, opset_import: ["" : 18]> g(float[3] x, int64[1] at) => (float[1] y)' + text)
LOOK_UP = model("{a = Neg(x) b = Gather(a, at) y = Relu(b)}").SerializeToString()
feeds = lambda at: {"x": numpy.ones(3, "float32"), "at": numpy.array([at])}
"""


def test_the_fork_leaves_other_threads_objects_and_the_shown_warnings_alone(shell):
    source = """
own, ready = threading.local(), threading.Event()
def work():
    own.folder = tempfile.TemporaryDirectory(dir=".", prefix="kept")
    own.log = open("log", "w")
    own.log.write("once")
    ready.set()
    threading.Event().wait()
threading.Thread(target=work, daemon=True).start()
ready.wait()
for _ in range(2):
    warnings.warn("shown once")
    onnxruntime.InferenceSession(LOOK_UP)
print(sum(name.startswith("kept") for name in os.listdir()), repr(open("log").read()))
"""
    done = shell.traced(SESSION + source, flags=["--trial-time=30"])
    assert done.stdout == "1 ''\n" and done.stderr.count("UserWarning: shown once") == 1


def test_a_caught_failure_keeps_no_input_alive_and_one_that_is_raised_again_has_trials(shell):
    source = """
session = onnxruntime.InferenceSession(LOOK_UP)
given = feeds(7)
reference = weakref.ref(given["at"])
with contextlib.suppress(Exception):
    session.run(None, given)
del given
gc.collect()
print(reference())
try:
    session.run(None, feeds(9))
except Exception:
    onnx.checker.check_model(LOOK_UP)
    raise
"""
    assert shell.traced(SESSION + source, code=1).stdout == "None\n"
    failure = shell.json("summary")["first_failure"]
    assert (failure["node"]["op"], failure["certainty"]) == ("Gather", "confirmed")


def test_the_first_node_of_a_branch_is_not_confirmed_for_the_fault_of_another(shell):
    source = """
branches = "then_branch = t() => (float[1] b) {a = Sin(x) b = Gather(a, at)}, else_branch = e() => (float[1] c) {c = ReduceMax(x)}"
session = onnxruntime.InferenceSession(model("{n = Size(x) f = Cast<to = 9>(n) y = If(f) <%s>}" % branches).SerializeToString())
session.run(None, feeds(9))
"""
    shell.traced(SESSION + source, code=1)
    failure = shell.json("summary")["first_failure"]
    assert failure["node"] is None and {"Sin", "Gather"} <= {each["op"] for each in failure["suspects"]}


def test_a_secret_among_the_options_is_not_recorded(shell):
    source = """
options = [{"api_key": "hunter-two-99"}]
onnxruntime.InferenceSession(LOOK_UP, providers=["CPUExecutionProvider"], provider_options=options).run(None, feeds(9))
"""
    shell.traced(SESSION + source, code=1)
    assert "add your provider_options" in shell.cli("repro", code=1).stderr
    stored = b"".join(path.read_bytes() for path in shell.journal.rglob("*") if path.is_file())
    assert b"hunter-two" not in stored


def test_a_second_model_that_fails_in_the_same_words_is_not_taken_for_the_first(shell, command):
    first = """
        for _ in range(3):
            try: tiny.convert(onnx.parser.parse_model("<ir_version: 9> g(float[2] x) => (float[2] y) {y = Tan(x)}"), sys.argv[1])
            except ValueError: pass
    """
    shell.write(PROGRAM.replace("try:", f"{textwrap.dedent(first)}try:", 1))
    shell.run(*command(AT_TAN), code=1)
    assert shell.json("summary")["first_failure"]["node"]["id"] == 6


def test_a_failure_that_ends_in_sys_exit_is_counted_once(shell, command):
    shell.write(PROGRAM.replace("        raise", "        sys.exit(1)"))
    shell.run(*command(AT_TAN), code=1)
    assert answer(shell)[:2] == (["Tan"], "confirmed") and shell.json("runs")[0]["errors"] == 1
