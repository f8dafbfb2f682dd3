import pytest

from otel_diag._settings import grammar as g
from otel_diag._settings.grammar import BadValue, FunctionName, TensorPattern

ACCEPTED = [
    (g.size, "4096", 4096),
    (g.size, "16e6", 16_000_000),
    (g.size, "16M", 16 << 20),
    (g.size, "16MB", 16 << 20),
    (g.size, "1.5 GiB", 3 << 29),
    (g.size, "1t", 1 << 40),
    (g.duration, "2", 2),
    (g.duration, "2s", 2),
    (g.duration, "500ms", 0.5),
    (g.duration, "500MS", 0.5),
    (g.duration, "1m", 60),
    *((g.boolean, word, True) for word in ("true", "1", "yes", "on", "TRUE")),
    *((g.boolean, word, False) for word in ("false", "0", "no", "off", "Off")),
    *((g.items, text, ("a", "b")) for text in ("a,b", "a, b,", "a b", "a;b", "[a,b]")),
    (g.pair, "op=aten::add", ("op", "aten::add")),
    (g.pair, "url=http://h:4317", ("url", "http://h:4317")),
    (g.pair, "n=0", ("n", "0")),
    (g.pair, "id=007", ("id", "007")),
    (g.pairs, "a=b%20c, d=e==", {"a": "b c", "d": "e=="}),
    (g.function, "pkg.mod:f", FunctionName("pkg.mod", "f", False)),
    (g.tensor_pattern, "x:[1,3]:float32", TensorPattern("x", (1, 3), "float32")),
    (g.tensor_pattern, "x:0:[N,-1]:INT64", TensorPattern("x:0", (None, None), "int64")),
    (g.tensor_pattern, "x:auto:auto", TensorPattern("x", None, None)),
    (g.tensor_pattern, "[1,3]:fp16", TensorPattern(None, (1, 3), "float16")),
    (g.tensor_pattern, "x:[1,3]:auto", TensorPattern("x", (1, 3), None)),
    (g.tensor_pattern, "x:auto:half", TensorPattern("x", None, "float16")),
    (g.tensor_pattern, "x:[]", TensorPattern("x", (), None)),
    (g.tensor_pattern, "x:0", TensorPattern("x:0", None, None)),
]
REFUSED = [
    *((g.size, text) for text in ("16MMM", "-1K", "nan", "1,5G", "1e999", "inf")),
    *((g.duration, text) for text in ("-1", "soon", "1e999")),
    (g.boolean, "maybe"),
    (g.pair, "=1"),
    (g.pairs, "a=1,=1"),
    (g.function, ":f"),
    (g.function, "missing.py:f"),
    (g.function, "pkg.mod"),
    (g.tensor_pattern, "x:[1,,3]:float32"),
    (g.tensor_pattern, "x:[1,3"),
    (g.ratio, "1.5"),
]


@pytest.mark.parametrize("dressing", ["{}", "  {} ", '"{}"', "'{}'\r"])
def test_accepted_forms_however_they_are_dressed(dressing):
    assert [parse(dressing.format(text)) for parse, text, _ in ACCEPTED] == [value for _, _, value in ACCEPTED]


@pytest.mark.parametrize(("parse", "text"), REFUSED)
def test_refused_forms_name_the_valid_ones(parse, text):
    with pytest.raises(BadValue, match="expected"):
        parse(text)


@pytest.mark.parametrize("text", ["s.py:f", "~/s.py:f", r"C:\x\s.py:f", "s.py:inf"])
def test_functions_in_files(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    file, _, name = text.removeprefix("~/").rpartition(":")
    (tmp_path / file).touch()
    assert g.function(text) == FunctionName(str(tmp_path / file), name, True)


def test_a_python_list_is_a_list():
    assert g.items("['a', 'b']") == g.items('"a","b"') == ("a", "b")
