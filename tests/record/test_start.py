"""Tracing starts from variables alone, under any launcher, beside any file of the user's."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from otel_diag._settings.destination import destinations
from otel_diag._settings.table import Settings
from tests.support.answers import Reports, marked_line
from tests.support.environments import ROOT
from tests.support.programs import missing, python_of

GATHER_FAILS = ROOT / "tests" / "programs" / "gather_fails.py"
AUTO = {"OTEL_DIAG_INTEGRATIONS": "auto"}
RAISES = (
    "import sys\nprint(sys.argv, sys.path[0], __name__, __file__, sys.flags)\nraise ValueError('no opset 99')  # HERE"
)


def program(name):
    return shutil.which(name, path=Path(sys.executable).parent) or missing(f"{name} is not installed")


def assert_has_the_node(http):
    (node,) = [span for span in http.spans if span.name == "node Gather" and "diag.error.origin" in span.attributes]
    assert node.attributes["diag.node.name"] == "lookup"
    assert "out of data bounds" in node.attributes["diag.error.summary"]


@pytest.mark.parametrize("first", ["otel_diag", "onnxruntime, otel_diag"])
@pytest.mark.quick("otel_diag")
def test_the_integrations_variable_takes_effect_at_import(first, shell, http):
    shell.python(f"import {first}\n{GATHER_FAILS.read_text()}", env=http.env | AUTO, code=1)
    assert_has_the_node(http)


def test_the_instrument_variable_does_too_even_if_the_tool_itself_imports_us(shell, http):
    shell.write("import otel_diag\ndef lower(op): raise KeyError(op)", "tool.py")
    shell.python("import tool\ntool.lower('LRN')", env=http.env | {"OTEL_DIAG_INSTRUMENT": "tool"}, code=1)
    assert http.one("lower").attributes["diag.arg.op"] == "LRN"


def test_the_hooks_wait_for_a_provider_that_is_set_after_the_import(shell):
    source = """
        import otel_diag, textwrap
        from opentelemetry import trace
        from opentelemetry.sdk.trace import TracerProvider, export
        trace.set_tracer_provider(provider := TracerProvider())
        provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter()))
        textwrap.dedent(" x")
    """
    assert '"name": "dedent"' in shell.python(source, env={"OTEL_DIAG_INSTRUMENT": "textwrap"}).stdout


def test_our_own_commands_are_not_traced_for_those_variables(shell, http):
    done = shell.cli("summary", env=http.env | AUTO | {"OTEL_DIAG_INSTRUMENT": "tool"}, code=2)
    assert (http.spans, done.stderr.count("\n")) == ([], 1)


@pytest.mark.full
@pytest.mark.parametrize("below_run", [False, True])
@pytest.mark.parametrize("has_sdk", [False, True])
def test_opentelemetry_instrument_traces_an_unchanged_script(below_run, has_sdk, shell, http):
    if has_sdk:  # This is the entry point of opentelemetry-distro, whose releases lag behind the SDK's.
        shell.write("Name: distro\nVersion: 1", "distro-1.dist-info/METADATA")
        entry = "[opentelemetry_configurator]\nsdk = opentelemetry.sdk._configuration:_OTelSDKConfigurator"
        shell.write(entry, "distro-1.dist-info/entry_points.txt")
    env = http.env | {"OTEL_METRICS_EXPORTER": "none", "OTEL_LOGS_EXPORTER": "none", "OTEL_TRACES_EXPORTER": "otlp"}
    command = [program("opentelemetry-instrument"), sys.executable, GATHER_FAILS]
    if below_run:
        assert (
            "gather_fails.py failed: onnxruntime.InvalidArgument in Gather"
            in shell.cli("run", "--", *command, env=env, code=1).stderr
        )
    else:
        shell.run(*command, env=env | AUTO, code=1)
        assert http.spans[0].resource["telemetry.sdk.name"] == ("opentelemetry" if has_sdk else "otel_diag")
    assert_has_the_node(http)


def launchers(shell, python):
    script = shell.write(RAISES, "x.py")
    tool = shell.write(f"#!{python} -E\n{RAISES}", "bin/tool")
    os.chmod(tool, 0o755)
    replacing = "import os, sys\nos.environ['PYTHONPATH'] = '.'\nos.execv(sys.executable, [sys.executable, 'x.py'])"
    spawning = "import subprocess, sys\nsys.exit(subprocess.call([sys.executable, 'x.py'], env={'PYTHONPATH': '.'}))"
    return {
        "env": (["env", "PYTHONPATH=.", python, "x.py"], script),
        "first line": ([tool, "a b"], tool),
        "-I": ([python, "-I", "x.py"], script),
        "exec": ([python, shell.write(replacing, "launcher.py")], script),
        "subprocess": ([python, shell.write(spawning, "driver.py")], script),
        "shell": (["sh", shell.write(f"export PYTHONPATH=$PWD\n{python} x.py\nexit $?", "job.sh")], script),
        "shell and first line": (["sh", "-c", f"{tool}; exit $?"], tool),
    }


@pytest.mark.full
@pytest.mark.parametrize("launcher", ["env", "first line", "-I", "exec", "subprocess", "shell", "shell and first line"])
@pytest.mark.parametrize("copy", ["installed", "lent"])
def test_a_launcher_does_not_silently_turn_tracing_off(launcher, copy, shell):
    python = sys.executable if copy == "installed" else python_of("python-3.12")
    command, script = launchers(shell, python)[launcher]
    untraced = shell.run(*command, env={"PYTHONPATH": ""}, code=1)
    traced = shell.lend("run", "--", *command, code=1)
    assert traced.stdout == untraced.stdout
    assert traced.stderr.startswith(untraced.stderr)
    reports = Reports(shell)
    if copy == "lent" and launcher.startswith("shell"):
        assert f"because {python} ran {os.path.basename(script)} untraced" in reports.answer
        assert ("$PWD:$PYTHONPATH" if launcher == "shell" else "its -E ignores PYTHONPATH") in reports.answer
    else:
        assert reports.json["ending"]["source"] == marked_line(script)[0]
        assert "untraced" not in traced.stderr


SHADOWED = ["signal", "token", "copy", "json", "queue", "random", "select", "inspect", "logging", "types", "hashlib"]
USES_ITS_OWN_MODULES = """
import sys
import otel_diag
@otel_diag.traced
def convert(name):
    raise ValueError(name)
try: convert("before")
except ValueError: pass
print("converted")
import {0}
print({0}.MINE)
convert("after")
"""


@pytest.mark.parametrize("name", SHADOWED)
@pytest.mark.parametrize("below_run", [True, False])
@pytest.mark.quick("True-signal")
def test_a_users_file_with_a_standard_name_is_neither_run_nor_replaced(name, below_run, shell, http):
    source = USES_ITS_OWN_MODULES.format(name)
    shell.write("print('loaded')\nMINE = 1", f"{name}.py")
    is_taken = shell.python(f"import sys\nprint({name!r} in sys.modules)").stdout.endswith("True\n")
    if is_taken:
        pytest.skip("Python loads that module at its start here")
    # `python -m` would put the test's folder on the path of `run` itself.
    launcher = [shell.write("from otel_diag._cli import main\nraise SystemExit(main())", "bin/cli.py"), "run", "--"]
    command = [*([sys.executable, *launcher] if below_run else []), sys.executable, shell.write(source)]
    done = shell.run(*command, env=http.env, code=1)
    assert done.stdout == "converted\nloaded\n1\n"
    assert [span.attributes["diag.arg.name"] for span in http.named("convert")] == ["before", "after"]


def test_spans_arrive_though_a_later_folder_on_the_path_has_a_queue_module(shell, http):
    shell.write("print('loaded')", "tools/queue.py")
    shell.write("print('loaded')", "tools/netrc.py")
    source = "import queue, requests, sys, otel_diag\nsys.path.insert(0, 'tools')\notel_diag.traced(abs)(1)"
    done = shell.python(source, env=http.env)
    assert (done.stdout, done.stderr, len(http.spans)) == ("", "", 1)


@pytest.mark.full
def test_a_pyinstaller_build_delivers(shell, http):
    source = "import otel_diag\n@otel_diag.traced\ndef convert(op): raise KeyError(op)\nconvert('LRN')"
    left_out = [f"--exclude-module={name}" for name in ("grpc", "IPython", "pytest", "setuptools")]
    shell.run(program("pyinstaller"), "--log-level=ERROR", f"--paths={ROOT}", *left_out, shell.write(source, "app.py"))
    done = shell.run(shell.folder / "dist" / "app" / "app", env=http.env | AUTO | {"PYTHONPATH": ""}, code=1)
    assert "otel_diag:" not in done.stderr
    assert "KeyError: 'LRN'" in http.one("convert").attributes["diag.error.summary"]


def test_run_reports_from_a_temporary_folder_if_the_home_cannot_be_written(shell):
    env = {"XDG_STATE_HOME": shell.write("", "a file") + "/state", "TMPDIR": shell.folder}
    report = shell.traced(RAISES, env=env, code=1).stderr
    assert "program.py failed: ValueError" in report
    run = report.partition("otel-diag summary --full ")[2].split()[0]
    assert "no opset 99" in shell.cli("summary", run, env=env).stdout


@pytest.mark.full
def test_ipython_below_run_loads_the_extension_without_an_installed_copy(shell):
    # This Python has IPython's packages on its path, and no otel_diag, as beside a pipx install.
    packages = Path(pytest.__file__).parents[1]
    shell.run(sys.executable, "-m", "venv", "--without-pip", "bare")
    cell = "%load_ext otel_diag\nimport otel_diag\nwith otel_diag.node(7, op='LRN') as node: node.fail('no kernel')\n\n"
    command = [shell.folder / "bare" / "bin" / "python", "-m", "IPython", "--simple-prompt", "--no-banner"]
    env = {"PYTHONPATH": packages, "IPYTHONDIR": shell.folder}
    assert "LRN (node 7)" not in shell.run(*command, input=cell, env=env).stdout
    assert "LRN (node 7)" in shell.lend("run", "--", *command, input=cell, env=env).stdout


@pytest.mark.parametrize(("name", "protocol"), [("otlp_proto_http", "http/protobuf"), ("otlp_proto_grpc", "grpc")])
def test_the_names_of_pythons_own_exporters_are_accepted(name, protocol):
    settings = Settings({}, {"OTEL_TRACES_EXPORTER": name, "OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector:1"})
    assert (settings.problems, [each.protocol for each in destinations(settings)]) == ([], [protocol])


def test_an_opt_out_below_run_holds(shell, http):
    source = """
        import otel_diag, sys, traceback
        otel_diag.configure(exporter="none")
        @otel_diag.traced
        def convert(name): raise ValueError(name)
        try: int("confi" + "dential")
        except ValueError: traceback.print_exc()
        convert("confi" + "dential")
    """
    assert "ValueError" in shell.traced(source, env=http.env, code=1).stderr.partition("program.py failed")[2]
    assert [span.name for span in http.spans] == ["run program.py"]
    assert "confidential" not in str(http.root().raw)


CI_SYSTEMS = {
    "github": {
        "GITHUB_ACTIONS": "true", "GITHUB_WORKFLOW": "zoo", "GITHUB_RUN_ID": "7", "GITHUB_SHA": "abc",
        "GITHUB_SERVER_URL": "https://git.example", "GITHUB_REPOSITORY": "team/models", "GITHUB_REF_NAME": "12/merge",
        "GITHUB_HEAD_REF": "fix", "GITHUB_REF": "refs/pull/12/merge",
    },
    "gitlab": {
        "GITLAB_CI": "true", "CI_PIPELINE_NAME": "zoo", "CI_PIPELINE_ID": "7", "CI_COMMIT_SHA": "abc",
        "CI_PROJECT_URL": "https://git.example/team/models", "CI_PROJECT_NAME": "models", "CI_COMMIT_REF_NAME": "fix",
        "CI_MERGE_REQUEST_IID": "12",
    },
}  # fmt: skip


@pytest.mark.parametrize("system", CI_SYSTEMS)
@pytest.mark.quick("github")
def test_the_root_follows_the_conventions_for_processes_and_ci(system, shell, http):
    shell.cli("run", "--", "sh", "-c", "exit 3", "--token=hunter2", env=http.env | CI_SYSTEMS[system], code=3)
    root = http.root()
    assert root.attributes["process.command_args"] == ["sh", "-c", "exit 3", "--token=<redacted>"]
    assert (root.attributes["process.exit.code"], root.attributes["process.executable.name"]) == (3, "sh")
    assert root.attributes["process.parent_pid"] == root.resource["process.pid"] != root.attributes["process.pid"]
    expected = {
        "cicd.pipeline.name": "zoo", "cicd.pipeline.run.id": "7", "vcs.ref.head.revision": "abc", "vcs.change.id": "12",
        "vcs.ref.head.name": "fix", "vcs.repository.url.full": "https://git.example/team/models",
        "vcs.repository.name": "models", "vcs.provider.name": system,
    }  # fmt: skip
    assert expected.items() <= root.resource.items()


@pytest.mark.full
def test_tests_follow_the_conventions_for_tests(shell, http):
    shell.write("def test_good(): pass\ndef test_bad(): assert 0", "test_models.py")
    shell.run(sys.executable, "-m", "pytest", "--otel-diag", "-q", env=http.env, code=1)
    cases = [span.attributes for span in http.spans if "test.case.name" in span.attributes]
    assert [(each["test.suite.name"], each["test.case.name"], each["test.case.result.status"]) for each in cases] == [
        ("test_models.py", "test_models.py::test_good", "pass"),
        ("test_models.py", "test_models.py::test_bad", "fail"),
    ]
    assert http.one("pytest").attributes["test.suite.run.status"] == "failure"
