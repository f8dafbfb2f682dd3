"""Tells the user's code from libraries and tools, and picks from a stack the line that the user should look at."""

from __future__ import annotations

import linecache
import os
import re
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple, ParamSpec, TypeVar, cast

from .._base.guard import reraise_signal_exception
from .._base.own_imports import own_imports

P = ParamSpec("P")
T = TypeVar("T")

# Frameworks and converters, by the names under which they are imported. No line in them is a line of the model.
# An integration adds its own packages.
TOOLS = [
    "ai_edge_torch", "coremltools", "executorch", "functorch", "jax", "jaxlib", "keras", "litert_torch", "onnx",
    "onnx_ir", "onnxruntime", "onnxscript", "onnxsim", "onnxslim", "openvino", "paddle", "paddle2onnx", "polygraphy",
    "skl2onnx", "tensorflow", "tensorrt", "tf2onnx", "torch", "torchao", "tvm",
]  # fmt: skip
# These run the user's code, and are no more to blame for it than Python is.
_RUNNERS = ("IPython", "_pytest", "coverage", "execnet", "ipykernel", "otel_diag", "pluggy", "pytest", "xdist")

# These are compiled at first use, as is every pattern that `import otel_diag` meets.
_INSTALLED = r".*[/\\](?:site|dist)-packages[/\\](([^/\\.]+).*)"
_STANDARD_LIBRARY = r"(?:.*/lib(?:64)?/python\d\.\d+t?/|.*\\[Ll]ib\\)(.*)"
_PRINTED_FRAME = r'File "([^"]+)", line (\d+)(?:, in (.*))?'
_INDUCTORS_CODE = r"[/\\]\w\w[/\\]c[a-z2-7]{51}\.py$"
_NATIVE_SOURCES = (".c", ".cc", ".cpp", ".h", ".pxi")
_TYPED_IN = ("<string>", "<stdin>", "<ipython-input", "<python-input")
_MAX_CACHED = 256

# A frame is a file, a line in it and the name of a function. It is a plain tuple, because a failure has many.
Frame = tuple[str, int, str]
Owner = Literal["user", "library", "tool"]

_other_tool_folders: set[str] = set()
_cell_namers: list[Callable[[str], str | None]] = []
_files_of_cells: dict[str, str] = {}
_kept_lines: dict[str, list[str]] = {}
# Each of these empties a cache of something that is made from the text or the owners of files.
_cache_clearers: list[Callable[[], None]] = []


class Blame(NamedTuple):
    """The two lines of a stack that a user cares about. They are the same unless the model comes from a library."""

    source: Frame | None  # The innermost line of the model, or else of the user's code.
    users: Frame | None  # The innermost line of the user's own code.
    is_model: bool  # The stack runs through a model's `forward`.


def cached_while_sources_last(function: Callable[P, T]) -> Callable[P, T]:
    """Caches a function of frames, since the failures of one conversion share most of theirs."""
    cached = lru_cache(maxsize=_MAX_CACHED)(function)
    _cache_clearers.append(cached.cache_clear)
    return cast("Callable[P, T]", cached)


def _clear_caches() -> None:
    for clear in _cache_clearers:
        clear()


def add_tool_folder(folder: str) -> None:
    """Names the folder of a tool that another process has imported, whose stacks this one is about to judge."""
    _other_tool_folders.add(folder)
    owner_of.cache_clear()
    _clear_caches()


def name_cells_with(namer: Callable[[str], str | None]) -> None:
    """`namer` gives the name of the notebook cell for which a file stands, or None if it is an ordinary file."""
    _cell_namers[:] = [namer]
    _clear_caches()


@lru_cache(maxsize=4096)
def owner_of(file: str) -> Owner:
    """Whose code a file is. Python itself, otel_diag and generated code count as tools."""
    if installed := re.match(_INSTALLED, file):
        return "tool" if installed[2] in TOOLS or installed[2] in _RUNNERS else "library"
    if file.startswith("<"):
        return "user" if file.startswith(_TYPED_IN) else "tool"
    if re.search(_INDUCTORS_CODE, file):
        return "tool"
    if file.endswith(_NATIVE_SOURCES):
        return "tool"  # TVM and Cython put frames of native code into tracebacks.
    if file.startswith(("torch/", "torch\\")):
        return "tool"  # torch makes up a stack with such a path for the nodes that its own passes add.
    # A tool may be a checkout, outside any `site-packages`.
    modules = (sys.modules.get(name) for name in (*TOOLS, "otel_diag", "os"))
    own_folders = [os.path.dirname(path) for module in modules if (path := file_of(module))]
    if file.startswith(tuple(folder + os.sep for folder in (*own_folders, *_other_tool_folders))):
        return "tool"
    is_console_script = not file.endswith(".py") and os.path.exists(os.path.join(os.path.dirname(file), "python3"))
    is_console_script |= file.endswith(".exe\\__main__.py")
    return "tool" if is_console_script or _in_standard_library(file) else "user"


def _in_standard_library(file: str) -> re.Match[str] | None:
    """On Windows its folder is named `Lib`, as one of the user's may be."""
    match = re.match(_STANDARD_LIBRARY, file)
    return match if match and ("\\" not in file or re.split(r"[.\\]", match[1])[0] in sys.stdlib_module_names) else None


def file_of(module: object) -> str | None:
    """A module's file. Asking for the attribute would load a lazy module."""
    try:
        file = object.__getattribute__(module, "__dict__").get("__file__")
    except AttributeError:
        return None
    return file if type(file) is str else None


def blame(frames: Sequence[Frame]) -> Blame:
    """Picks the lines to show from a stack whose outermost frame comes first."""
    candidates = _outside_tools(frames)
    users = next((frame for frame in candidates if owner_of(frame[0]) == "user"), None)
    # A library holds the model if one of its `forward` methods is running. Any other only did as it was told.
    # So did the helpers that all of that library's models share, which lie in other folders.
    model_folders = {os.path.dirname(file) for file, _, function in candidates if function == "forward"}
    for frame in candidates:
        if frame is users or (model_folders and os.path.dirname(frame[0]) in model_folders):
            return Blame(frame, users, bool(model_folders))
    return Blame(candidates[0] if candidates else None, None, is_model=False)


def _outside_tools(frames: Sequence[Frame]) -> list[Frame]:
    """The frames of the user and of libraries, innermost first."""
    # `<string>` is the program of `python -c` only at the bottom of the stack. Elsewhere it is generated code.
    is_generated = "<string>" if frames and frames[0][0] != "<string>" else None
    return [frame for frame in reversed(frames) if frame[0] != is_generated and owner_of(frame[0]) != "tool"]


def frames_in(printed: str) -> list[Frame]:
    """The frames of a stack that reaches us only as text, in the form in which Python prints one."""
    return [(file, int(line), function) for file, line, function in re.findall(_PRINTED_FRAME, printed)]


def shown_file(file: str) -> str:
    """A file's name as the user knows it. In a notebook, that is the name of the cell."""
    if _cell_namers and (cell := _cell_namers[0](file)):
        _files_of_cells[cell] = file
        return cell
    return file


def location_of(frame: Frame) -> str:
    return f"{shown_file(frame[0])}:{frame[1]}"


def frame_at(location: object) -> Frame | None:
    """The frame for a `file:line`, or None if the text is not one."""
    file, _, line = str(location).rpartition(":")
    return (file, int(line), "") if file and line.isascii() and line.isdecimal() and len(line) < 10 else None


def read_source(file: str) -> str | None:
    """None for a file that is not UTF-8. Finding its encoding would take an import, and this runs inside one."""
    try:
        with open(file, encoding="utf-8") as opened:
            return opened.read().removeprefix("\ufeff")
    except (OSError, ValueError):
        reraise_signal_exception()
        return None


def keep_source(file: str, source: str | None) -> None:
    """Has `text_of` give this text for a file, whatever becomes of the file itself. With None, it reads the file."""
    _kept_lines[file] = source.split("\n") if source else []
    _clear_caches()


def kept_sources() -> dict[str, str]:
    """The text of the user's files, as they were when they were imported."""
    return {file: "\n".join(lines) for file, lines in list(_kept_lines.items())}


def forget_source_text() -> None:
    """For a notebook, where a file may be edited and a cell renumbered between two failures."""
    _kept_lines.clear()
    _clear_caches()


def lines_of(file: str) -> list[str]:
    """The lines of a source file, or none if it cannot be read."""
    if lines := _kept_lines.get(file):
        return lines
    file = _files_of_cells.get(file, file)
    if file not in linecache.cache:
        with own_imports:  # linecache may import `tokenize` only now.
            linecache.getlines(file)
    return linecache.getlines(file)


def text_of(frame: Frame) -> str:
    """The source text of a frame's line, or nothing if it cannot be read."""
    lines = lines_of(frame[0])
    return lines[frame[1] - 1].strip() if 0 < frame[1] <= len(lines) else ""


def short_path(path: str) -> str:
    """A path from its package on and with forward slashes, if it is in an installed package or the standard library."""
    match = re.match(_INSTALLED, path) or _in_standard_library(path)
    return match[1].replace("\\", "/") if match else path


def repository_around(folder: str) -> str:
    """The root of the Git checkout that holds this folder, or nothing if there is none."""
    while folder and not os.path.exists(os.path.join(folder, ".git")):
        parent = os.path.dirname(folder)
        folder = "" if parent == folder else parent
    return folder
