"""What the top of a summary says about a failure."""

import json
import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otel_diag._report.summary.messages import telling_lines
from otel_diag._report.text.wording import short_function
from otel_diag._source.headline import one_line, short_type, shortened
from otel_diag._source.locations import blame
from tests.support.answers import Reports, marked_line
from tests.support.programs import ON

PACKAGES = "/env/lib/python3.12/site-packages"
SCRIPT = ("/home/export.py", 9, "<module>")
FORWARD = ("/home/model.py", 4, "forward")
TORCH = (f"{PACKAGES}/torch/nn/modules/linear.py", 125, "forward")
BERT = (f"{PACKAGES}/transformers/bert.py", 300, "forward")
BERTS_HELPER = (f"{PACKAGES}/transformers/masks.py", 20, "expand")
NUMPY = (f"{PACKAGES}/numpy/lib/npyio.py", 427, "load")
JSON = ("/usr/lib/python3.12/json/decoder.py", 355, "raw_decode")
GENERATED = ("<string>", 3, "__init__")
RESHAPE_ERROR = (
    "[ONNXRuntimeError] : 1 : FAIL : Non-zero status code returned while running Reshape node. Name:'node_view' Status "
    "Message: /onnxruntime_src/onnxruntime/core/providers/cpu/tensor/reshape_helper.h:47 onnxruntime::ReshapeHelper::"
    "ReshapeHelper(const onnxruntime::TensorShape&, onnxruntime::TensorShapeVector&, bool) input_shape_size == size was "
    "false. The input tensor cannot be reshaped to the requested shape. Input shape:{3,8}, requested shape:{2,8}"
)


@pytest.mark.parametrize(
    ("stack", "source", "users"),
    [
        ([SCRIPT, JSON], SCRIPT, SCRIPT),
        ([SCRIPT, NUMPY], SCRIPT, SCRIPT),
        ([SCRIPT, GENERATED], SCRIPT, SCRIPT),
        ([SCRIPT, TORCH, FORWARD, TORCH], FORWARD, FORWARD),
        ([SCRIPT, TORCH, FORWARD, BERT, BERTS_HELPER, NUMPY, TORCH], BERTS_HELPER, FORWARD),
        ([JSON, TORCH], None, None),
        ([("torch/fx/passes/runtime_assert.py", 24, "insert")], None, None),
    ],
)
def test_the_line_is_the_models_or_else_the_users(stack, source, users):
    assert blame(stack)[:2] == (source, users)


def test_a_shortened_message_keeps_its_cause():
    line = one_line(RESHAPE_ERROR)
    assert line.endswith("Input shape:{3,8}, requested shape:{2,8}")
    assert "Reshape node. Name:'node_view'" in line


@given(st.text(), st.integers(10, 300))
def test_a_shortened_line_fits_and_ends_as_it_did(line, limit):
    assert len(shortened(line, limit)) <= limit
    assert shortened(line, limit)[-3:] == line[-3:]


@pytest.mark.parametrize(
    ("full", "short"),
    [("torch.onnx._internal._errors.DispatchError", "DispatchError"), ("a.b.struct.error", "struct.error")],
)
def test_short_names_of_types(full, short):
    assert short_type(full) == short


def test_a_line_in_a_library_has_the_users_beside_it_and_both_are_as_they_ran(shell):
    library = shell.write("def forward(x):\n    return x[9]  # HERE", "env/site-packages/zoo/bert.py")
    source = "import sys\nsys.path.append('env/site-packages')\nfrom zoo import bert\nbert.forward([1])"
    shell.traced(source, code=1)
    location, text = marked_line(library)
    shell.write("edited\n" * 9, library)
    shell.write("edited\n" * 9)
    assert shell.cli("summary").stdout.splitlines()[:6] == [
        "program.py failed: IndexError",
        "  at zoo/bert.py:2",
        "    1 | def forward(x):",
        f"  > 2 |     {text}",
        "  called from program.py:4   bert.forward([1])",
        "  why: list index out of range",
    ]
    (failure,) = shell.json("summary")["failures"]
    assert (failure["source"], failure["caller"]) == (location, f"{shell.folder}/program.py:4")


def test_a_long_message_keeps_its_ends_and_causes_and_full_gives_all(shell):
    source = """
        lines = [f"line {n} " + "x" * 90 for n in range(200)]
        lines[120] = "expected rank 4"
        try: {}["conv1.weight"]
        except KeyError as error: raise ValueError("\\n".join(lines)) from error
    """
    shell.traced(source, code=1)
    answer = Reports(shell).answer
    for part in ("line 0 ", "expected rank 4", "line 199 ", "caused by KeyError at", "'conv1.weight'"):
        assert part in answer
    assert len(answer.splitlines()) < 18
    full = shell.cli("summary", "--full").stdout
    assert [n for n in range(200) if f"line {n} " not in full] == [120]
    assert 'program.py", line 3, in <module>' in full


def test_a_cause_that_the_message_quotes_is_not_said_twice(shell):
    source = """
        try: raise OSError("the batch was fixed at 2")
        except OSError as error: raise ValueError(f"cannot export: {error}") from error
    """
    shell.traced(source, code=1)
    lines = Reports(shell).answer.splitlines()
    message, cause = lines[-2:]
    assert message == "  why: cannot export: the batch was fixed at 2"
    assert re.fullmatch(r"  caused by OSError at \S*program.py:1", cause)


def test_the_exception_that_wrapped_a_recorded_failure_is_shown_too(shell):
    source = """
        import otel_diag
        try:
            with otel_diag.node(3, op="Pad"): raise KeyError("mode")
        except KeyError as error: raise RuntimeError("cannot convert tagger.onnx") from error
    """
    shell.python(source, env=ON, code=1)
    answer = Reports(shell).answer
    assert answer.startswith("program.py failed: KeyError in Pad (node 3)\n")
    assert "the model's line is not known" in answer
    assert "cannot convert tagger.onnx" in answer


@pytest.mark.skipif(sys.version_info < (3, 11), reason="groups and notes came with Python 3.11")
def test_the_members_of_a_group_and_its_notes_are_shown(shell):
    source = "group = ExceptionGroup('two', [KeyError('a'), OSError('b')])\ngroup.add_note('in layer 3')\nraise group"
    shell.traced(source, code=1)
    reports = Reports(shell)
    assert reports.answer.endswith("in layer 3\n  including KeyError: 'a'\n  including OSError: b")
    assert reports.sarif_results[0]["message"]["text"].endswith("including KeyError: 'a'\nincluding OSError: b")
    assert shell.latest().roots[0].get("diag.error.summary").endswith("(2 sub-exceptions), including KeyError: 'a'")


@pytest.mark.parametrize(
    ("line", "name"), [("Model().wieght", "weight"), ("Modle()", "Model"), ("Model().forward", None)]
)
@pytest.mark.quick("Model().wieght-weight")
def test_a_misspelt_name_gets_a_suggestion(line, name, shell):
    shell.traced(f"class Model: weight = 1\n{line}", code=1)
    reports = Reports(shell)
    assert reports.json["failures"][0]["suggestion"] == name
    assert reports.answer.endswith(f"did you mean {name}?") == bool(name)


@pytest.mark.parametrize("file", ["program.py", "model.py", "zoo/bert.py"])
@pytest.mark.parametrize("fault", ["1 / 0", "ctypes.string_at(0)"])
@pytest.mark.quick("1 / 0-program.py")
def test_the_line_is_as_it_ran_though_its_file_was_edited_meanwhile(file, fault, shell):
    model = f"import ctypes, time\ntime.sleep(0.2)\nopen(__file__, 'w').write('edited\\n' * 9)\n{fault}"
    shell.write(f"import {file.removesuffix('.py').replace('/', '.')}")
    shell.write(model, file)
    shell.cli("run", "--", sys.executable, "./program.py", code=None)
    assert Reports(shell).json["ending"]["source_text"] == fault


def test_a_secret_in_a_source_line_or_a_cause_is_hidden(shell, http):
    source = (
        "try: raise OSError('token=hunter2')\nexcept OSError: dict(password='hunter2')['x' * 5000 + ' token=hunter2']"
    )
    shell.traced(source, env=http.env, code=1)
    assert "hunter2" not in Reports(shell).full_text + str([span.raw for span in http.spans])


@pytest.mark.parametrize(
    "neighbour",
    [
        "password = 'hunter2'",
        "print('hunter2Zq8x1Kp0aW7')",
        "key = '''-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\nAQEFAASC\nhunter2\n-----END PRIVATE KEY-----'''",
    ],
)
@pytest.mark.quick("print")
def test_the_lines_around_a_failure_are_not_recorded_if_they_may_hold_a_secret(neighbour, shell):
    shell.python(f"import otel_diag\nwith otel_diag.span('s'): pass\n{neighbour}\n1 / 0", env=ON, code=1)
    assert "| 1 / 0" in Reports(shell).answer
    assert not any(b"hunter2" in file.read_bytes() for file in shell.journal.rglob("*.seg"))


@pytest.mark.parametrize("capture", ["values", "none"])
def test_the_lines_around_a_failure_end_at_its_function_and_at_a_blank_line(capture, shell):
    source = "import otel_diag\n@otel_diag.traced\ndef f():\n\treturn 1 /\t(\n\t\t0)\n\nf()"
    shell.python(source, env=ON | {"OTEL_DIAG_CAPTURE": capture}, code=1)
    whole = ["    3 | def f():", "  > 4 |     return 1 /  (", "    5 |         0)"]
    assert Reports(shell).answer.splitlines()[2:-1] == (whole if capture == "values" else ["  > 4 | return 1 /  ("])


@pytest.mark.parametrize(
    "place",
    [
        'from user code:\n   File "m.py", line 20, in forward\n    window = x.narrow(1, start, 3)',
        'While executing %conv : call_function[target=conv]\nOriginal traceback:\nFile "m.py", line 2, in f\n    y = g(x)',
    ],
)
def test_a_tools_own_account_of_the_place_is_left_out_only_where_the_report_has_the_line(place):
    assert telling_lines(f"bad rank\n{place}\nTry rank 4.", is_place_known=True) == ["bad rank", "Try rank 4."]
    assert "m.py" in str(telling_lines(f"bad rank\n{place}", is_place_known=False))


def test_no_cause_inside_a_converters_wrapper_is_dropped(shell):
    source = """
        import otel_diag
        Wrapper = type("WrapperError", (Exception,), {"__module__": "torch"})
        with otel_diag.node(1, op="Relu", source="model.py:3"):
            try:
                try: int("neither 0 nor 1")
                except ValueError as error: raise RuntimeError("set RELU_MODE") from error
            except RuntimeError as error: raise Wrapper("cannot lower " + "x" * 300) from error
    """
    shell.python(source, env=ON, code=1)
    answer = Reports(shell).answer
    assert all(each in answer for each in ("cannot lower", "set RELU_MODE", "neither 0")) and "x" * 100 not in answer


def test_the_origin_and_its_node_have_the_summary(diag_spans):
    import otel_diag

    with otel_diag.span("convert"), otel_diag.node(250, op="LRN", source="/home/model.py:12"), otel_diag.span("lower"):
        otel_diag.current().fail("LRN has no converter", code="UNSUPPORTED_OPERATOR")
    expected = "node 250 LRN at model.py:12: LRN has no converter (UNSUPPORTED_OPERATOR)"
    assert [span.attributes.get("diag.error.summary") for span in diag_spans] == [expected, expected, None]


@pytest.mark.parametrize("ending", ["", "1 / 0"])
@pytest.mark.quick("")
def test_timings_are_shown_only_for_a_run_that_did_not_fail(ending, shell):
    source = f"import otel_diag, time\nfor name in 'ab':\n with otel_diag.span(name): time.sleep(0.06)\n{ending}"
    shell.python(source, env=ON, code=None)
    reports = Reports(shell)
    assert ("Time by stage" in reports.text) == (not ending)
    assert "Time by stage" in reports.full_text


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("crash_in_kernel", "crash_in_kernel"),
        ("torch::jit::Node::input(unsigned long) const", "torch::jit::Node::input"),
        ("c10::str[abi:cxx11](std::vector<int, std::allocator<int> > const&) [clone .cold]", "c10::str"),
        ("void at::(anonymous namespace)::loop<float, 2>(void (*)(int), long)", "at::loop"),
        ("Pass::run(Graph&) const::{lambda(int)#1}::operator()(int) const", "Pass::run::{lambda#1}::operator()"),
        ("operator new(unsigned long)", "operator new"),
        ("???", "???"),
    ],
)
def test_a_native_function_is_shown_without_its_parameters(symbol, name):
    assert short_function(symbol) == name


def test_a_helper_that_a_library_s_models_share_is_not_the_model_s_line(shell):
    shell.write("def check(x):\n    return x[9]", "env/site-packages/zoo/utils.py")
    model = "from zoo.utils import check\ndef split(x):\n    return check(x)\ndef forward(x):\n    return split(x)"
    library = shell.write(model, "env/site-packages/zoo/models/bert.py")
    shell.traced(
        "import sys\nsys.path.append('env/site-packages')\nfrom zoo.models import bert\nbert.forward([1])", code=1
    )
    assert shell.json("summary")["first_failure"]["source"] == f"{library}:3"

    (result,) = json.loads(shell.cli("sarif").stdout)["runs"][0]["results"]
    places = [each["physicalLocation"] for each in (*result["locations"], *result["relatedLocations"])]
    assert [(each["artifactLocation"]["uri"], each["region"]["startLine"]) for each in places] == [
        ("program.py", 4),
        ("env/site-packages/zoo/models/bert.py", 3),
    ]
