"""Extends cloudpickle, so that the user's code keeps its modules, and one odd object does not spoil a snapshot."""

from __future__ import annotations

import importlib
import io
import marshal
import os
import pickle
import sys
import weakref
from _thread import LockType, RLock, _local, allocate_lock
from collections.abc import Iterator
from functools import _lru_cache_wrapper, cache, lru_cache, partial
from importlib.util import module_from_spec, spec_from_file_location
from types import CodeType, FunctionType, ModuleType
from typing import IO, Any

from ..._base.guard import reraise_signal_exception
from ..._base.lending import pickler_file
from ..._hooks.patches import Patches
from ..._settings import handover
from ..._source.locations import file_of, owner_of
from ..._source.tracebacks import is_ours
from ..._tracing.state import tracing
from ..._values.capture import Capture
from ..._values.static import fields_of, full_name
from ..stand_ins import InHelper, Missing, NotCopied, copiers, itself, reduce_by_attributes

_IS_HEAP_TYPE = 1 << 9
_PARTS_OF_A_MODULE = ("__file__", "__package__", "__path__")


def _own_cloudpickle() -> Any:
    """A copy under a name of ours, so that the program's own cloudpickle, if it has one, stays as it is."""
    path = os.environ.get(handover.PICKLER_VARIABLE) or pickler_file()
    spec = spec_from_file_location(f"{__package__}.cloudpickle", path)
    if spec is None or spec.loader is None:
        raise ImportError("otel-diag's dependency cloudpickle is not installed")
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


cloudpickle = _own_cloudpickle()


def is_users_module(module: object) -> bool:
    file = file_of(module) or ""
    return module is sys.modules.get("__main__") or (file.endswith(".py") and owner_of(file) == "user")


class Pickler(cloudpickle.Pickler):  # type: ignore[misc,name-defined]
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file, protocol=pickle.HIGHEST_PROTOCOL)
        self._users = {name: each for name, each in list(sys.modules.items()) if is_users_module(each)}
        cloudpickle._PICKLE_BY_VALUE_MODULES = set(self._users)
        self._imported: dict[str, bool] = {}  # The user's modules that are needed whole, and whether each is written.
        self._may_leave_out = True
        self._reduce_torch_object: Any = lambda value: None
        if "torch" in sys.modules:
            from .torch_objects import Reducer

            self._reduce_torch_object = Reducer()

    def is_users(self, value: object) -> bool:
        """Whether it is a function or a class of the user's, or one with some arguments given."""
        if type(value) is partial:
            return self.is_users(value.func)
        if type(value) is FunctionType:
            return owner_of(value.__code__.co_filename) == "user" and value.__code__.co_filename != "<string>"
        return issubclass(type(value), type) and type.__dict__["__module__"].__get__(value) in self._users

    def dump_whole(self, value: object) -> None:
        """Raises NotCopied in place of leaving anything out."""
        self._may_leave_out = False
        self.dump(value)
        self._may_leave_out = True

    def take_imported_namespaces(self) -> list[InHelper]:
        """All that is in the user's modules which the copied code imports or holds."""
        names = [name for name, is_written in self._imported.items() if not is_written and name != "__main__"]
        self._imported |= dict.fromkeys(names, True)
        return [InHelper(_fill, self._users[name], _own_names(vars(self._users[name]))) for name in names]

    def reducer_override(self, value: Any) -> Any:
        cls = type(value)
        if issubclass(cls, ModuleType):
            return self._reduce_module(value)
        if cls is FunctionType:
            return self._reduce_function(value)
        if issubclass(cls, type):
            return super().reducer_override(value)
        try:
            if reduced := self._reduce_torch_object(value) or _reduce_known(value):
                return reduced
            # The user's `__getstate__` could change the program, and a `__getattr__` would trip over an empty copy.
            if _is_plain_python(cls) and (self.is_users(cls) or _has_only_getattr(cls)):
                return reduce_by_attributes(value, fields_of(value))
            reduce = self.dispatch_table.get(cls)
            return reduce(value) if reduce else value.__reduce_ex__(self.proto)
        except Exception:
            reraise_signal_exception()
            if _is_plain_python(cls):
                return reduce_by_attributes(value, fields_of(value))
            if self._may_leave_out:
                return Missing, (full_name(cls),)
            raise NotCopied(full_name(cls)) from None

    def _reduce_module(self, module: ModuleType) -> Any:
        name = module.__name__
        if self._users.get(name) is module:
            self._imported.setdefault(name, False)
            return self._empty_module(name).__reduce__()
        if sys.modules.get(name) is None:
            return cloudpickle._module_reduce(module)
        return importlib.import_module, (name,)

    def _empty_module(self, name: str) -> InHelper:
        namespace = vars(self._users[name])
        parts = {key: namespace[key] for key in _PARTS_OF_A_MODULE if key in namespace}
        if "__path__" in parts:
            parts["__path__"] = list(parts["__path__"])
        return InHelper(_users_module, name, parts)

    def _reduce_function(self, function: FunctionType) -> Any:
        """Its globals are those of a real module in the helper too, because Dynamo looks them up there."""
        if not self.is_users(function) and cloudpickle._should_pickle_by_reference(function):
            return NotImplemented
        if is_ours(function.__code__.co_filename) and "__wrapped__" in vars(function):
            return itself, (vars(function)["__wrapped__"],)  # A helper records nothing, so it needs no hook.
        namespace = function.__globals__
        name = namespace.get("__name__", "")
        is_in_module = name in sys.modules and vars(sys.modules[name]) is namespace
        if is_in_module:
            module = self._empty_module(name) if name in self._users else sys.modules[name]
            self.globals_ref.setdefault(id(namespace), InHelper(vars, module))
        reduced = self._dynamic_function_reduce(function)
        if is_in_module and name not in self._users:
            reduced[2][1]["__globals__"] = {}  # The helper imports the package.
        for word in _names_in(function.__code__):
            for imported in self._users.keys() & {word, f"{namespace.get('__package__')}.{word}"}:
                self._imported.setdefault(imported, False)
        return reduced


def _is_plain_python(cls: Any) -> bool:
    return all(base.__flags__ & _IS_HEAP_TYPE for base in cls.__mro__[:-1]) and cls.__new__ is object.__new__


def _has_only_getattr(cls: Any) -> bool:
    has_hooks = cls.__reduce__ is not object.__reduce__ or cls.__reduce_ex__ is not object.__reduce_ex__
    return hasattr(cls, "__getattr__") and not (has_hooks or hasattr(cls, "__setstate__"))


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        yield from _names_in(constant) if type(constant) is CodeType else ()


def _own_names(namespace: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if not name.startswith("__")}


def _reduce_known(value: Any) -> tuple[Any, ...] | None:
    cls = type(value)
    if cls is CodeType:
        return marshal.loads, (marshal.dumps(value),)  # cloudpickle would drop the name of the file.
    if cls is weakref.ref:
        return _weak_reference, (value(),)
    if cls is weakref.WeakKeyDictionary or cls is weakref.WeakValueDictionary:
        return cls, (), None, None, iter(list(value.items()))
    if cls is LockType or cls is RLock:
        return allocate_lock if cls is LockType else RLock, ()
    if cls is _lru_cache_wrapper and is_users_module(sys.modules.get(value.__module__)):
        return _cached, (value.__wrapped__, value.cache_parameters())
    if copier := copiers.get(full_name(cls)):
        return copier(value).__reduce__()
    if issubclass(cls, io.IOBase) and not issubclass(cls, io.BytesIO | io.StringIO):
        # As in a forked helper, a file of the program's is empty and takes anything.
        return open, (os.devnull, "r+" if issubclass(cls, io.TextIOBase) else "r+b")
    if issubclass(cls, _local):
        return _local.__new__, (cls,), dict(vars(value))  # The worker has one thread, which stands for this one.
    if cls is Patches:
        return Patches, ()
    if cls is Capture:
        return _capture, (value.redactor.values.known(),)
    return None


# The rest runs in the helper.


def _weak_reference(target: object) -> Any:
    """The unpickler, which is kept, holds the target."""
    return (lambda: None) if target is None else weakref.ref(target)


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


def _capture(secrets: list[str]) -> Capture:
    capture = Capture(tracing.ensure_config().settings)
    capture.redactor.values.learn(secrets)
    return capture


@cache
def _new_module(name: str) -> ModuleType:
    module = sys.modules[name] = ModuleType(name)
    return module


def _users_module(name: str, parts: dict[str, Any]) -> ModuleType:
    vars(module := _new_module(name)).update(parts)
    return module


def _fill(module: ModuleType, namespace: dict[str, Any]) -> None:
    vars(module).update(namespace)
