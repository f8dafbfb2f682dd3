"""A stand-in for `msgspec.Struct`, with the options that otel_diag uses."""

from __future__ import annotations

from typing import Any, ClassVar, NamedTuple

# The key under which a struct that is written as a mapping has its tag.
TAG_KEY = "type"


class Layout(NamedTuple):
    """A struct class's fields, and how it is written. A subclass starts from that of its base."""

    fields: tuple[str, ...] = ()
    defaults: dict[str, Any] = {}
    tag: int | str | None = None
    array_like: bool = False
    omit_defaults: bool = False
    frozen: bool = False


class Struct:
    """A class whose annotations are its fields."""

    _layout: ClassVar[Layout] = Layout()

    def __init_subclass__(cls, *, gc: bool = True, kw_only: bool = False, **options: Any) -> None:
        """`gc` is a hint for msgspec's speed, and `kw_only` a rule for callers. Neither changes what is written."""
        own_fields = list(cls.__annotations__)
        own_defaults = {name: vars(cls)[name] for name in own_fields if name in vars(cls)}
        cls._layout = cls._layout._replace(
            fields=tuple(dict.fromkeys([*cls._layout.fields, *own_fields])),
            defaults=cls._layout.defaults | own_defaults,
            **options,
        )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        layout = self._layout
        values = vars(self)
        values.update(zip(layout.fields, args, strict=False))
        for name in layout.fields[len(args) :]:
            if name in kwargs:
                values[name] = kwargs.pop(name)
            elif name in layout.defaults:
                default = layout.defaults[name]
                values[name] = default.copy() if type(default) in (list, dict, set) else default
            else:
                raise TypeError(f"{type(self).__name__} lacks its field {name!r}")
        if kwargs or len(args) > len(layout.fields):
            raise TypeError(f"{type(self).__name__} has only the fields {', '.join(layout.fields)}")

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        if not self._layout.frozen:
            raise TypeError(f"unhashable type: {type(self).__name__!r}")
        return hash(astuple(self))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


def asdict(struct: Struct) -> dict[str, Any]:
    return dict(vars(struct))


def astuple(struct: Struct) -> tuple[Any, ...]:
    return tuple(vars(struct).values())


def replace(struct: Struct, /, **changes: Any) -> Struct:
    return type(struct)(**vars(struct) | changes)


def as_written(struct: Struct) -> list[Any] | dict[str, Any]:
    """The array or mapping that stands for a struct, in either format."""
    layout = struct._layout
    if layout.array_like:
        return [*astuple(struct)] if layout.tag is None else [layout.tag, *astuple(struct)]
    fields = asdict(struct)
    if layout.omit_defaults:
        for name, default in layout.defaults.items():
            # msgspec goes by identity, except that any empty collection counts for an empty default.
            is_empty_too = type(default) in (list, dict) and type(fields[name]) is type(default) and not fields[name]
            if fields[name] is default or is_empty_too:
                del fields[name]
    return fields if layout.tag is None else {TAG_KEY: layout.tag, **fields}
