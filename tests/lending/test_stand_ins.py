"""The stand-ins of a lent copy write what msgspec writes, and read what it reads."""

import enum
import importlib
import importlib.util
import json
import sys
import types
import typing

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otel_diag._codec import packing
from otel_diag._journal import records
from tests.support.environments import ROOT

# What a lent copy stores, by the module that defines it.
STORED_AS_JSON = {
    "_journal.folders": ("Cursor", "Removed"),
    "_journal.deaths": ("Death",),
    "_journal.exports": ("Export",),
}


@pytest.fixture(scope="module")
def lent():
    """Imports a module of a second, lent copy of the package, without the hooks that its `__init__` would install."""
    spec = importlib.util.spec_from_file_location("lent_copy", ROOT / "otel_diag" / "__init__.py")
    spec.loader_state = "lent"
    sys.modules["lent_copy"] = importlib.util.module_from_spec(spec)
    yield lambda name: importlib.import_module(f"lent_copy.{name}")
    for name in [name for name in sys.modules if name.startswith("lent_copy")]:
        del sys.modules[name]


# Each length and number at which MessagePack changes to another header, with its neighbours.
EDGES = [
    edge + step
    for edge in (0, 16, 32, 1 << 7, 1 << 8, 1 << 15, 1 << 16, 1 << 31, 1 << 32, 1 << 63)
    for step in (-1, 0, 1)
]
NUMBERS = sorted({sign * edge for edge in EDGES for sign in (1, -1)} - {-(1 << 63) - 1} | {(1 << 64) - 1})
LENGTHS = [edge for edge in EDGES if 0 <= edge <= (1 << 16) + 1]


def values_of(kind):
    """A strategy for an annotation of a struct's field."""
    origin, parts = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return st.one_of(*map(values_of, parts))
    if origin is typing.Annotated:
        base, limits = parts
        if base is bytes:
            return st.binary(min_size=limits.min_length, max_size=limits.max_length)
        edges = [each for each in NUMBERS if limits.ge <= each <= limits.le]
        return st.integers(limits.ge, limits.le) | st.sampled_from(edges)
    if origin is list:
        return st.lists(values_of(parts[0]), max_size=4)
    if origin is dict:
        return st.dictionaries(*map(values_of, parts), max_size=4)
    if origin is tuple:
        return st.tuples(*map(values_of, parts))
    if issubclass(kind, msgspec.Struct | tuple):
        fields = typing.get_type_hints(kind, include_extras=True)
        return st.builds(kind, **{name: values_of(each) for name, each in fields.items()})
    plain = {int: st.integers(0, 1 << 62), float: st.floats(allow_nan=False, allow_infinity=False)}
    return plain[kind] if kind in plain else st.from_type(kind)


def twin_of(value, lent):
    """The same value, built from the lent copy's classes."""
    if isinstance(value, msgspec.Struct):
        cls = getattr(lent(type(value).__module__.removeprefix("otel_diag.")), type(value).__name__)
        return cls(**twin_of(msgspec.structs.asdict(value), lent))
    if isinstance(value, dict):
        return {key: twin_of(item, lent) for key, item in value.items()}
    return [twin_of(item, lent) for item in value] if isinstance(value, list) else value


@settings(max_examples=300)
@given(record=values_of(records.Record))
def test_a_record_has_the_same_bytes_and_is_read_back(record, lent):
    framing = lent("_journal.framing")
    twin = twin_of(record, lent)
    assert not isinstance(twin, msgspec.Struct)
    assert framing.encode(twin) == msgspec.msgpack.encode(record)
    assert framing.decoder()(msgspec.msgpack.encode(record)) == twin


@settings(max_examples=300)
@given(record=values_of(records.Start | records.End), time=st.integers(1 << 32, 1 << 62))
def test_a_start_or_an_end_as_the_recorder_writes_it_has_the_same_bytes(record, time, lent):
    fields = msgspec.structs.astuple(msgspec.structs.replace(record, time=time))
    plain = (record.__struct_config__.tag, *fields)
    for each in (plain, plain[:9] + (None,) * len(plain[9:])):
        assert lent("_journal.framing").encode(each) == msgspec.msgpack.encode(each)


SCALARS = st.none() | st.booleans() | st.sampled_from(NUMBERS) | st.floats() | st.text() | st.binary()


@given(
    st.recursive(SCALARS, lambda each: st.lists(each) | st.lists(each).map(tuple) | st.dictionaries(st.text(), each))
)
def test_any_plain_value_has_the_same_bytes(value):
    assert packing.pack(value) == msgspec.msgpack.encode(value)


def test_every_change_of_header_has_the_same_bytes():
    level = enum.IntEnum("Level", {"HIGH": 300})
    makers = ("x".__mul__, "é".__mul__, b"x".__mul__, (0,).__mul__, lambda size: dict.fromkeys(map(str, range(size))))
    for value in [*NUMBERS, level.HIGH, *(make(length) for make in makers for length in LENGTHS)]:
        assert packing.pack(value) == msgspec.msgpack.encode(value)


@settings(max_examples=300)
@given(record=values_of(records.Record), data=st.data())
def test_a_damaged_record_is_refused_whenever_msgspec_refuses_it(record, data, lent):
    damaged = bytearray(msgspec.msgpack.encode(record))
    damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    try:
        msgspec.msgpack.decode(damaged, type=records.Record)
    except (msgspec.DecodeError, ValueError):
        with pytest.raises(ValueError):
            lent("_journal.framing").decoder()(bytes(damaged))


@pytest.mark.parametrize(("module", "name"), [(key, name) for key, names in STORED_AS_JSON.items() for name in names])
@settings(max_examples=30)
@given(data=st.data())
def test_a_file_of_json_is_the_same_and_is_read_back(module, name, data, lent):
    value = data.draw(values_of(getattr(importlib.import_module(f"otel_diag.{module}"), name)))
    twin, codec = twin_of(value, lent), lent("_codec")
    assert json.loads(codec.to_json(twin)) == json.loads(msgspec.json.encode(value))
    assert codec.from_json(msgspec.json.encode(value), type=type(twin)) == twin
