import collections
import dataclasses
import enum
import gc
import pathlib
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper

import otel_diag
from otel_diag._settings.table import Settings
from otel_diag._values.capture import Capture
from otel_diag.infra.formatter import format_argument

capture = Capture(Settings({}, {}))
Colour = enum.IntEnum("Colour", "RED")
Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Box:
    content: object


@dataclasses.dataclass(slots=True)
class Login:
    user: str
    apiKey: str


class Spy:
    """Notes each time that any of its code runs."""

    ran = []

    def _note(self, *args):
        Spy.ran.append(args)
        raise RuntimeError

    __repr__ = __str__ = __iter__ = __len__ = __getitem__ = __getattr__ = __eq__ = __bool__ = _note
    __class__ = __dict__ = shape = property(_note)


class LazyList(list):
    __iter__ = __len__ = __getitem__ = __repr__ = Spy._note


@pytest.mark.parametrize(
    ("value", "shown"),
    [
        (7, 7),
        (True, True),
        (1.5, 1.5),
        ("aten::add", "aten::add"),
        (np.float32(0.5), 0.5),
        (np.int64(3), 3),
        (-(2**63), -(2**63)),
        (2**63, "9223372036854775808"),
        (1 << 100_000, "<int of 100001 bits>"),
        (float("nan"), "nan"),
        (np.float64("-inf"), "-inf"),
        (b"\xff\x00", r"b'\xff\x00'"),
        (None, "None"),
        ([1, "a", None], "[1, 'a', None]"),
        ("a\udc80b", r"a\udc80b"),
        ("\033[91mred\033[0m\x00", r"red\x00"),
        (Colour.RED, "Colour.RED"),
        (Point(1, (2,)), "Point(x=1, y=(2,))"),
        (pathlib.PurePosixPath("/m.onnx"), "/m.onnx"),
        (np.dtype("int8"), "int8"),
        (np.zeros((1, 3, 2), np.float32), "[1,3,2]:float32"),
        ({"w": np.zeros(2, bool)}, "{'w': [2]:bool}"),
        (helper.make_tensor("w", TensorProto.DOUBLE, [1], [0]), "w:[1]:float64"),
        (helper.make_tensor_value_info("x", TensorProto.FLOAT, ["N", 3]), "x:[N,3]:float32"),
        (Box(Box(1)), "Box(content=Box(content=1))"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_how_values_are_shown(value, shown):
    assert capture.value(value) == shown
    assert type(capture.value(value)) is type(shown)


def test_no_code_of_an_argument_runs(diag_spans):
    iterator = iter([1, 2])
    otel_diag.traced(lambda *values: None)(Spy(), LazyList([Spy()]), iterator, {"k": Spy()})
    assert Spy.ran == []
    assert list(iterator) == [1, 2]
    assert diag_spans[0].attributes["diag.arg.values"] == "(<Spy>, LazyList([<Spy>]), <list_iterator>, {'k': <Spy>})"


def test_cycles_and_hostile_text_give_placeholders():
    class Recursing:
        def __str__(self):
            return str(self)

    cyclic = []
    cyclic.append(cyclic)
    assert capture.value(cyclic) == "[<cycle>]"
    assert format_argument(cyclic) == "[[...]]: <class 'list'>"
    assert format_argument(Recursing()).startswith("<unprintable Recursing>")


@pytest.mark.parametrize("show", [capture.value, format_argument])
def test_huge_values_cost_little(show):
    graph = helper.make_graph([helper.make_node("Relu", [f"x{n}"], [f"x{n + 1}"]) for n in range(20_000)], "g", [], [])
    dense = [[]]
    for _ in range(50):
        dense = [dense] * 50
    for value in (Box(list(range(10**6))), helper.make_model(graph), dense, ["x" * 10**7], ValueError([0] * 10**6)):
        tracemalloc.start()
        text = show(value)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(text) < 1000
        assert peak < 1_000_000


@pytest.mark.parametrize(
    "value",
    [
        {"a": [{"Access-Token": "hunter2"}]},
        Login("me", "hunter2"),
        [("Authorization", "hunter2")],
        {b"password": "hunter2"},
        '{"client_secret": "hunter2 x"}',
        "postgres://me:hunter2@db/x",
        "https://h/?a=1&token=hunter2",
        "Authorization: Bearer hunter2",
        "Authorization: ApiKey hunter2",
        "Cookie: a=1; sid=hunter2",
        "https://hunter2@host",
        "db://u:p@hunter2@host",
        "password     = hunter2",
        "mysql --password hunter2",
        "[('Authorization', 'Bearer hunter2')]",
        ["user=a\npassword=hunter2"],
        [b"user=a\npassword=hunter2"],
        ["db://u:" + "hunter2" * 30 + "@host"],
        ["mysql", "--password", "hunter2"],
        ValueError({"hf_token": "hunter2"}),
    ],
)
def test_secrets_are_hidden_at_any_depth(value):
    assert "hunter2" not in capture.value(value)
    assert "<redacted>" in capture.value(value)


def test_secrets_reach_neither_disk_nor_receiver(shell, http):
    source = """
        import otel_diag
        @otel_diag.traced
        def login(user, password, *rest, tokens, tokenizer, eos_token, **more):
            otel_diag.current().set(api_key=password, pin=password)
            raise ValueError(f"refused password={password}")
        try:
            login("me", "hunter2", {"secret": "hunter2"}, tokens=1, tokenizer=2, eos_token=3, AWS_SECRET_ACCESS_KEY="hunter2")
        except ValueError:
            pass
    """
    env = http.env | {"OTEL_DIAG_REDACT": "pin", "OTEL_EXPORTER_OTLP_HEADERS": "x-key=hunter2"}
    source = source.replace('"hunter2"', '"hunter" + str(2)')
    shell.traced(source, "--token", "hunter2", "--api-key=hunter2", env=env)
    span = http.one("login")
    assert [span.attributes[f"diag.arg.{name}"] for name in ("tokens", "tokenizer", "eos_token")] == [1, 2, 3]
    assert http.requests[0].headers["x-key"] == "hunter2"
    stored = [path.read_bytes() for path in shell.journal.rglob("*") if path.is_file()]
    assert not any(b"hunter2" in data for data in stored + [each.raw.SerializeToString() for each in http.spans])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("types", {"diag.arg.n": "int", "diag.arg.x": "[2]:int8", "diag.return": "str"}), ("none", {})],
)
def test_capture_modes(mode, expected, diag_spans):
    otel_diag.configure(capture=mode)
    function = otel_diag.traced(lambda n, x: "result")
    for _ in range(2):  # The second call takes the prepared path.
        function(1, np.zeros(2, np.int8))
    for span in diag_spans:
        assert {k: v for k, v in span.attributes.items() if k.startswith(("diag.arg", "diag.return"))} == expected


def test_the_formatter_goes_first_and_may_decline_or_fail(tmp_path, diag_spans, caplog):
    (tmp_path / "s.py").write_text(
        "def f(v):\n    return {int: lambda: f'#{v}', float: lambda: 1 / 0}.get(type(v), type(None))()"
    )
    otel_diag.configure(formatter=f"{tmp_path}/s.py:f")
    otel_diag.traced(lambda a, b, c, password: None)(1, 2.5, [3, "x"], 4)
    shown = [diag_spans[0].attributes[f"diag.arg.{name}"] for name in ("a", "b", "c", "password")]
    assert shown == ["#1", 2.5, "[#3, 'x']", "<redacted>"]
    assert len(caplog.messages) == 1


def test_a_formatter_that_cannot_be_loaded_is_named(diag_spans, caplog):
    otel_diag.configure(formatter="json:nothing")
    otel_diag.traced(lambda a: a)(1)
    assert "json:nothing" in caplog.text
    assert diag_spans[0].attributes["diag.arg.a"] == 1


def test_capture_keeps_no_class_alive():
    cls = type("Temporary", (), {})
    capture.value(cls())
    reference = weakref.ref(cls)
    del cls
    gc.collect()
    assert reference() is None


texts = st.text(st.characters(codec=None, exclude_categories=()))
leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.binary() | texts


@given(st.recursive(leaves, lambda inner: st.lists(inner) | st.dictionaries(texts, inner) | st.builds(Box, inner)))
def test_any_value_becomes_a_bounded_scalar(value):
    shown = Capture(Settings({"max_value": "50"}, {})).value(value)
    if isinstance(shown, str):
        assert len(shown.encode()) <= 50
    else:
        assert shown == value
        assert isinstance(shown, float) or -(2**63) <= shown < 2**63


@pytest.mark.parametrize(
    "text", ["the token (3) is unknown", "['password', 'user']", "aten::secret", "tokens=3, pad_token=4"]
)
def test_text_that_only_mentions_such_a_word_is_kept(text):
    assert capture.value(text) == text


def test_names_are_scrubbed_too(diag_spans):
    with otel_diag.span("connect db://u:hunter2@h"), otel_diag.node(1, source="https://u:hunter2@h"):
        pass
    assert not any("hunter2" in span.to_json() for span in diag_spans)


@given(st.lists(st.one_of(st.integers(), st.floats(), st.text(), st.booleans(), st.none(), st.just("x" * 5000))))
@pytest.mark.parametrize("mode", ["values", "types"])
def test_the_quick_way_for_arguments_gives_what_each_alone_would(mode, values):
    capture = Capture(Settings({"capture": mode}, {}))
    assert list(map(repr, capture.arguments(tuple(values)))) == [repr(capture.argument(each)) for each in values]


@pytest.mark.parametrize("word", ["none", "off", "False", "no"])
def test_words_that_turn_capture_off(word):
    assert Capture(Settings({}, {"OTEL_DIAG_CAPTURE": word})).arguments((1, "a")) == ()
