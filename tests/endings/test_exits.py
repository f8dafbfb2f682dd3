"""Whatever reason a program prints before it exits badly, the report has too."""

import re
import sys
import textwrap

import pytest

from tests.support.answers import Reports, marked_line
from tests.support.programs import ON, missing

EXITS = {
    "sys.exit": ("import sys\ndef main():\n    sys.exit('no opset 99')  # HERE", "no opset 99"),
    "exit": ("def main():\n    exit('no opset 99')  # HERE", "no opset 99"),
    "raise": ("def main():\n    raise SystemExit(f'no opset {99}')  # HERE", "no opset 99"),
    "in a handler": ("import sys\ndef main():\n try: {}['conv1']  # HERE\n except KeyError: sys.exit(4)", "conv1"),
    "argparse": (
        "import argparse\ndef main():\n    argparse.ArgumentParser().parse_args(['--opset'])  # HERE",
        "unrecognized arguments: --opset",
    ),
    "optparse": (
        "import optparse\ndef main():\n    optparse.OptionParser().parse_args(['--opset'])  # HERE",
        "no such option: --opset",
    ),
    "click": (
        "import click\n@click.command()\ndef convert():\n    raise click.ClickException('no opset 99')  # HERE\n"
        "def main():\n    convert([])",
        "no opset 99",
    ),
    "click's usage": (
        "import click\n@click.command()\ndef convert(): pass\ndef main():\n    convert(['--opset'])  # HERE",
        "--opset",
    ),
    "fire": ("import fire\ndef main():\n    fire.Fire(lambda model: 0, [])  # HERE", "required argument: model"),
}
IN_A_WORKER = """
if __name__ == "__main__":
    import multiprocessing, sys
    worker = multiprocessing.get_context({!r}).Process(target=main)
    worker.start()
    worker.join()
    sys.exit(worker.exitcode)
"""


def need(source):
    for module in ("click", "fire", "loguru", "coverage"):
        if module in source:
            try:
                __import__(module)
            except ImportError as error:
                missing(error)


def run_both(shell, *command):
    untraced = shell.run(sys.executable, *command, code=None)
    traced = shell.cli("run", "--", sys.executable, *command, code=untraced.returncode)
    assert traced.stdout == untraced.stdout
    assert traced.stderr.splitlines()[0] == next(iter(untraced.stderr.splitlines()), "")
    return Reports(shell)


@pytest.mark.parametrize("name", EXITS)
@pytest.mark.parametrize("start", ["-m", "script", "fork", "spawn"])
@pytest.mark.quick("-m-sys.exit")
def test_an_exit_has_its_message_and_its_line(name, start, shell):
    source, words = EXITS[name]
    need(source)
    path = shell.write(source + (IN_A_WORKER.format(start) if start in ("fork", "spawn") else "\nmain()"), "tool.py")
    reports = run_both(shell, *(["-m", "tool"] if start == "-m" else [path]))
    (failure,) = reports.json["failures"]
    assert words in failure["message"] and words in reports.answer
    assert failure["source"] == marked_line(path)[0]


@pytest.mark.parametrize(
    "source",
    [
        pytest.param("try: sys.exit('no opset 99')\nexcept SystemExit: pass", id="caught"),
        "try: sys.exit('no opset 99')\nexcept SystemExit: pass\nraise SystemExit(0)",
        "try: sys.exit('no opset 99')\nexcept SystemExit: pass\nsys.exit(0)",
        "try: sys.exit('no opset 99')\nexcept SystemExit: pass\nos._exit(0)",
        "def main():\n try: sys.exit('no opset 99')\n except SystemExit: return 0\nraise SystemExit(main())",
        "import threading\nthreading.Thread(target=sys.exit, args=['no opset 99']).start()",
        "import atexit\natexit.register(print, 'done', file=sys.stderr)\nraise SystemExit(len(''))",
    ],
)
@pytest.mark.quick("caught")
def test_an_exit_that_the_program_catches_is_no_failure(source, shell):
    shell.traced(f"import os, sys\n{source}")
    assert not Reports(shell).json["failed"]


def test_an_exits_message_is_recorded_without_run(shell):
    shell.write("import otel_diag, sys\notel_diag.traced(abs)(1)\nsys.exit('no opset 99')", "tool.py")
    shell.run(sys.executable, "-m", "tool", env=ON, code=1)
    assert "no opset 99" in Reports(shell).answer


def test_the_hooks_look_as_they_do_untraced(shell):
    source = """
        import os, pickle, sys
        print(sys.excepthook is sys.__excepthook__, sys.unraisablehook is sys.__unraisablehook__)
        print([pickle.loads(pickle.dumps(each)) is each for each in (sys.exit, os._exit)])
    """
    assert shell.traced(source).stdout == shell.python(source).stdout


UNCHANGED = {
    "a class keeps a builtin": """
        class App:
            exit, write, hook, leave = sys.exit, sys.stderr.write, sys.excepthook, os._exit
        App().write("written\\n")
        App().hook(ValueError, ValueError("shown"), None)
        try: App().exit(3)
        except SystemExit as error: print(pickle.loads(pickle.dumps(error)).code, flush=True)
        App().leave(0)
    """,
    "a caught exit frees its frames": """
        def main():
            file = open("out.txt", "w"); file.write("data"); sys.exit(2)
        try: main()
        except SystemExit: pass
        print(open("out.txt").read())
    """,
    "del frees a variable of a frame that was read": """
        def main(token):
            file = open("out.txt", "w"); file.write("data")
            print("logging in", file=sys.stderr)
            del file
            print(open("out.txt").read())
        main("")
    """,
    "a warning is shown once": """
        for _ in range(3):
            warnings.warn("once")
            try: import apex9
            except ImportError: traceback.format_exc()
    """,
    "a decorated function warns of its caller": """
        import otel_diag
        def old(): warnings.warn("old", stacklevel=2)
        (otel_diag.traced(old) if "PYTHONPATH" in os.environ and "_bootstrap" in os.environ["PYTHONPATH"] else old)()
    """,
}


@pytest.mark.parametrize("name", UNCHANGED)
@pytest.mark.quick("a class keeps a builtin")
def test_the_program_is_unchanged(name, shell):
    source = "import os, pickle, sys, traceback, warnings\n" + textwrap.dedent(UNCHANGED[name])
    untraced, traced = shell.python(source), shell.traced(source)
    assert traced.stdout == untraced.stdout
    assert re.split("otel-diag: |\nprogram.py finished", traced.stderr)[0] == untraced.stderr


LOAD = "import logging, sys, traceback\ndef load(name):\n    raise ValueError(f'{name} has no graph')  # HERE\n"


def caught(handler):
    return f"{LOAD}try: load('a.onnx')\nexcept ValueError as error: {handler}\nsys.exit(1)"


PRINTED = {
    "format_exc": caught("print(traceback.format_exc())"),
    "kept for later": caught("text = traceback.format_exc()").replace("sys.exit", "print(text); sys.exit"),
    "its text": caught("print('failed:', error, file=sys.stderr)"),
    "loguru": "from loguru import logger\n"
    + caught("logger.remove(); logger.add(sys.stderr, format='{message}'); logger.exception('failed')"),
    "unittest": LOAD
    + "import unittest\nclass T(unittest.TestCase):\n    def test(self): load('a.onnx')\nunittest.main()",
    "atexit": LOAD + "import atexit\natexit.register(load, 'a.onnx')\nprint('done', file=sys.stderr)",
    "coverage": LOAD + "load('a.onnx')",
}


@pytest.mark.parametrize("name", PRINTED)
@pytest.mark.quick("format_exc")
def test_a_printed_exception_is_given_with_its_line(name, shell):
    need(name)
    path = shell.write(PRINTED[name])
    reports = run_both(shell, *(["-m", "coverage", "run"] if name == "coverage" else []), path)
    (failure,) = reports.json["failures"]
    assert (failure["message"], failure["source"]) == ("a.onnx has no graph", marked_line(path)[0])
    assert failure["ended_run"] == (name == "coverage")


@pytest.mark.parametrize("ending", ["sys.exit(1)", "sys.exit('3 models failed')"])
@pytest.mark.quick("sys.exit(1)")
def test_three_printed_tracebacks_are_all_given(ending, shell):
    loop = "for name in 'abc':\n    try: load(name)\n    except ValueError: traceback.print_exc()\n"
    report = shell.traced(LOAD + loop + ending, code=1).stderr.rpartition("Traceback")[2].partition("\n\n")[2]
    assert [name for name in "abc" if f"why: {name} has no graph" not in report] == []


@pytest.mark.parametrize(
    "harmless",
    [
        "try: import apex9\nexcept ImportError: logging.exception('no apex')",
        "try: __import__('importlib').import_module('apex9')\nexcept ImportError: traceback.print_exc()",
        "def load(): import apex9\ntry: load()\nexcept ImportError: logging.exception('no apex')",
        "try: open('apex9.cfg')\nexcept OSError: logging.warning('no settings', exc_info=True)",
        "try: open('apex9.cfg')\nexcept OSError: logging.warning(traceback.format_exc())",
        "try: open('apex9.cfg')\nexcept OSError as error: __import__('warnings').warn(f'{error}')",
    ],
)
@pytest.mark.quick("try: import")
def test_what_the_program_went_on_without_is_not_blamed_and_its_last_words_are_given(harmless, shell, http):
    source = f"import logging, sys, traceback\n{harmless}\nprint('accuracy is 0.3', file=sys.stderr)\nsys.exit(1)"
    shell.traced(source, env=http.env, code=1)
    reports = Reports(shell)
    assert "apex9" not in reports.text and "accuracy is 0.3" in reports.answer
    assert "accuracy is 0.3" in http.root().attributes["diag.error.summary"]


@pytest.mark.parametrize(
    "recovery",
    [
        "logging.debug('%s', traceback.format_exc())",
        "print(f'no cache ({error})', file=sys.stderr)",
        "logging.exception('retrying')",
    ],
)
@pytest.mark.quick("logging.debug('%s', traceback.format_exc())")
def test_what_the_program_wrote_after_an_exception_comes_before_that_exception(recovery, shell):
    source = caught(recovery).replace("sys.exit(1)", "print('LRN has no converter', file=sys.stderr); sys.exit(1)")
    shell.traced(source, code=1)
    text = Reports(shell).text
    assert text.index("LRN has no converter") < text.index("a.onnx has no graph")


@pytest.mark.parametrize(
    "words",
    [
        "from loguru import logger\nlogger.error('no LRN')",
        "sys.stderr = io.TextIOWrapper(sys.stderr.detach(), line_buffering=True)\nprint('no LRN', file=sys.stderr)",
        "try: open('no LRN')\nexcept OSError: logging.warning('cannot open', exc_info=True)",
    ],
)
@pytest.mark.quick("logger.error")
def test_the_end_of_stderr_is_given_however_it_was_written(words, shell):
    need(words)
    shell.traced(f"import io, logging, sys\n{words}\nsys.exit(1)", code=1)
    assert "no LRN" in Reports(shell).json["ending"]["stderr"]


def test_a_missing_module_for_which_main_returns_a_code_is_given(shell):
    source = """
        import sys, traceback
        def main():
            try: import apex9
            except ImportError:
                traceback.print_exc()
                return 1
        sys.exit(main())
    """
    shell.traced(source, code=1)
    assert "apex9" in Reports(shell).json["failures"][0]["message"]


def test_the_end_of_stderr_is_redacted_and_has_no_overwritten_progress(shell):
    source = r"""
        import sys
        api_key = "Zq7hunter2" + "Zq7"
        sys.stderr.write("10%\r50%\r100%\n" + api_key + " was refused\n")
        raise SystemExit(2)
    """
    shell.traced(source, code=2)
    assert Reports(shell).json["ending"]["stderr"] == "100%\n<redacted> was refused"


def test_a_long_chain_and_a_long_message_keep_both_ends(shell):
    source = r"""
        def wrap(depth):
            try:
                wrap(depth - 1) if depth else {}["the root" + " cause"]
            except Exception as error:
                middle = "\nfiller" * 100_000 if depth == 19 else ""
                raise RuntimeError(f"level {depth} begins{middle}\nlevel {depth} ends") from error
        wrap(19)
    """
    shell.traced(source, code=1)
    reports = Reports(shell)
    for text in (reports.text, reports.full_text):
        assert [
            each for each in ("level 19 begins", "level 19 ends", "level 18", "the root cause") if each not in text
        ] == []


@pytest.mark.parametrize("name", ["UnsupportedPoolingMode", "PreprocessingError", "UnknownCommand"])
@pytest.mark.quick("UnsupportedPoolingMode")
def test_the_name_of_an_exception_does_not_put_the_blame_on_another_process(name, shell):
    source = f"""
        import subprocess, sys
        class {name}(Exception): pass
        subprocess.run([sys.executable, "-c", "1 / 0"])
        raise {name}("ceil_mode in preprocessing")
    """
    shell.traced(source, code=1)
    assert Reports(shell).answer.startswith(f"program.py failed: {name}")


def test_a_recorded_line_is_no_command_for_a_ci_runner(shell):
    shell.traced(r"raise ValueError('first\n' + ':' + ':error::x\n#' + '#[group]y')", code=1)
    for command in (["summary"], ["summary", "--full"], ["summary", "--json"], ["show"]):
        text = shell.cli(*command).stdout
        assert not any(line.lstrip().startswith("::") or "##[" in line for line in text.splitlines())
    assert shell.json("summary")["failures"][0]["message"] == "first\n::error::x\n##[group]y"


def test_a_script_name_that_is_not_ascii_has_its_uri_in_an_ascii_locale(shell):
    env = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    shell.cli("run", "--", sys.executable, shell.write("1 / 0", "modèle.py"), env=env, code=1)
    assert '"uri": "mod%C3%A8le.py"' in shell.cli("sarif", env=env).stdout
