"""Third-party environments for the full tests and the benchmarks, built once into a cache outside the checkout.

`python -m tests.support.environments [NAME...]` builds them ahead of time; `windows` only if it is named. With DIAG_NEWEST set to a date, those of
the integrations are built with the newest releases, once for that date.
"""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("DIAG_DEV_CACHE") or Path.home() / ".cache" / "otel-diag-dev")


def requirements(key):
    """One list of pyproject.toml, read by pattern because Python 3.10 has no TOML parser."""
    block = re.search(rf"^{key} = \[(.*?)\]$", (ROOT / "pyproject.toml").read_text(), re.M | re.S)[1]
    return tuple(name for name in re.findall(r'"([^"]+)"', block) if not name.startswith("otel-diag"))


RUNTIME = requirements("dependencies")
TESTING = requirements("example") + requirements("native") + ("onnxruntime",) + requirements("test")
OLDEST = tuple(name.replace(">=", "==") if name.startswith("opentelemetry") else name for name in RUNTIME)


@dataclass(frozen=True)
class Recipe:
    conda: tuple = ()
    pip: tuple = ()
    pip_without_dependencies: tuple = ()


def python_with(*conda, version="3.11", pip=(), bare=()):
    return Recipe((f"python={version}", "pip", *conda), (*RUNTIME, *pip), bare)


ONNX_TOOLS = ("onnxscript==0.7.2", "onnx-ir==1.2.0", "onnxruntime")
# The converters are installed without their dependencies, which would bring a torch of their own and telemetry.
CONVERTERS = (
    "coremltools==9.0", "executorch==1.4.1", "torchao==0.18.0", "openvino==2026.5.1", "litert-torch==0.10.0",
    "ai-edge-quantizer==0.10.0", "litert-converter==0.5.0", "ai-edge-litert==2.3.0", "litert-lm-builder",
    "xdsl==0.28.0", "apache-tvm==0.27.0.post1", "apache-tvm-ffi==0.1.14.post1",
)  # fmt: skip
CONVERTERS_NEED = (
    "absl-py", "attrs", "backports.strenum", "cattrs", "flatbuffers", "immutabledict", "jax", "jaxtyping", "lark",
    "multipledispatch", "ordered-set", "pandas", "py-cpuinfo", "pyaml", "ruamel.yaml", "skl2onnx==1.20.0", "tabulate",
    "transformers",
)  # fmt: skip
ONNX_REWRITERS = ("onnxslim==0.1.99", "onnxconverter-common==1.16.0")
PIPELINES = ("optimum==2.1.0", "optimum-onnx==0.1.0", "sentence-transformers==5.1.2")
PIPELINES_NEED = ("transformers==4.57.6", "huggingface_hub==0.36.2", "scikit-learn", "pillow")
RECIPES = {
    # torch 2.0 counts on beartype's frame when it trims call stacks.
    "torch-2.0": python_with("pytorch=2.0.0=cpu_generic*", "numpy<2", pip=("beartype==0.10.4",)),
    "torch-2.5": python_with(
        "pytorch=2.5.1=cpu_generic*", "numpy<2", pip=("onnx==1.17.0", "onnxscript==0.1.0", "numpy<2")
    ),
    # It also has the last ExecuTorch whose NXP backend needs no vendor SDK.
    "torch-2.8": python_with(
        "pytorch=2.8.0=cpu_generic*",
        pip=(*ONNX_TOOLS, "flatbuffers", "pandas", "pyyaml", "ruamel.yaml", "tabulate", "setuptools==80.9.0"),
        bare=("executorch==0.7.0", "torchao==0.12.0"),
    ),
    "torch": python_with(
        "pytorch=2.13.0=cpu_generic*", pip=(*ONNX_TOOLS, *ONNX_REWRITERS, "transformers", "expecttest")
    ),
    "pipelines": python_with("pytorch=2.13.0=cpu_generic*", pip=(*ONNX_TOOLS, *PIPELINES_NEED), bare=PIPELINES),
    "torch-2.14": python_with("pytorch=2.14.1=cpu*", version="3.13", pip=ONNX_TOOLS),
    "converters": python_with("pytorch=2.13.0=cpu_generic*", pip=(*ONNX_TOOLS, *CONVERTERS_NEED), bare=CONVERTERS),
    "paddle": python_with(pip=("paddlepaddle==3.3.1", "polygraphy==0.53.6", "onnx", "onnxruntime", "mypy")),
    "python-3.14": python_with(version="3.14", pip=TESTING),
    "python-3.10-oldest": Recipe(("python=3.10", "pip"), (*OLDEST, *TESTING)),
    "python-3.12": Recipe(("python=3.12", "pip")),
    "python-3.8-and-tools": Recipe(("python=3.8", "actionlint", "docker-compose", "kustomize")),
}
# Not needed by `make test-full`.
EXTRA_RECIPES = {
    "opensearch": Recipe(("opensearch=3.5",)),
    "peers": python_with(
        "pytorch=2.0.0=cpu_generic*", "numpy<2", pip=("ddtrace", "sentry-sdk", "viztracer"), bare=("executorch==0.7.0",)
    ),
    # On its own, because it caps the OpenTelemetry SDK.
    "logfire": Recipe(("python=3.11", "pip"), ("logfire>=4", "numpy")),
}


# The others stand for an old release on purpose.
FOLLOWING_RELEASES = ("torch", "converters", "paddle")


def without_pins(recipe):
    conda = tuple("pytorch=*=cpu*" if each.startswith("pytorch=") else each for each in recipe.conda)
    pip, bare = ([each.partition("==")[0] for each in names] for names in (recipe.pip, recipe.pip_without_dependencies))
    # These are tied to exact releases by the converters that need them, which --no-deps does not follow.
    tied = [each for each in recipe.pip_without_dependencies if each.startswith(("apache-tvm-ffi", "xdsl"))]
    return Recipe(conda, tuple(pip), (*bare, *tied))


# Each Python of a Windows machine is a virtual environment, as a user's is. Later releases do not load under Wine 8.
ONNX_FOR_WINE = ("numpy<2", "onnx==1.17.0", "onnxruntime==1.20.1")
WINDOWS_PYTHONS = {"own": (*RUNTIME, *ONNX_FOR_WINE, "pytest", "colorama"), "user's python": ONNX_FOR_WINE}


class Unavailable(Exception):
    pass


def environment(name):
    """The environment's prefix; a changed recipe gets a new one."""
    recipe = (RECIPES | EXTRA_RECIPES)[name]
    if name in FOLLOWING_RELEASES and (date := os.environ.get("DIAG_NEWEST")):
        name = f"{name}-newest-{date}"
        recipe = without_pins(recipe)
    return _cached(name, recipe, _build)


def windows():
    """A folder with a Wine prefix, Python for Windows, and the virtual environments of WINDOWS_PYTHONS."""
    return _cached("windows", WINDOWS_PYTHONS, _build_windows)


def wine_variables(folder):
    python = f"Z:{folder}/python".replace("/", "\\")
    return {
        "WINEPREFIX": str(folder / "prefix"),
        "WINEDEBUG": "-all",
        "WINEPATH": f"{python};{python}\\Library\\bin",
        # With Wine's own C library, file locks fail. Its debugger would hold a process that has crashed.
        "WINEDLLOVERRIDES": "mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b",
    }


def _cached(name, recipe, build):
    prefix = CACHE / f"{name}-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:8]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (prefix / ".complete").exists():
            shutil.rmtree(prefix, ignore_errors=True)
            build(recipe, prefix)
            (prefix / ".complete").touch()
    return prefix


def _pips_settings():
    """uv reads none of pip's variables, through which a machine names its mirror and its certificates."""
    names = {"PIP_INDEX_URL": "UV_DEFAULT_INDEX", "PIP_FIND_LINKS": "UV_FIND_LINKS", "PIP_CERT": "SSL_CERT_FILE"}
    return {"UV_HTTP_TIMEOUT": "300"} | {uvs: os.environ[pips] for pips, uvs in names.items() if os.environ.get(pips)}


def _uv(prefix):
    uv = shutil.which("uv", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))
    if not (uv and shutil.which("micromamba")):
        raise Unavailable(f"building {prefix.name} needs micromamba on PATH, and uv, which `make lint` installs")
    return uv


def _run(prefix, *command, variables=None):
    variables = _pips_settings() | dict(os.environ) | (variables or {})
    done = subprocess.run(command, env=variables, input="", capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise Unavailable(f"building {prefix.name} failed:\n{done.stdout}{done.stderr}")


def _build(recipe, prefix):
    install = [_uv(prefix), "pip", "install", "-q", "--python", prefix / "bin" / "python"]
    _run(prefix, "micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge", *recipe.conda)
    if recipe.pip:
        _run(prefix, *install, *recipe.pip)
    if recipe.pip_without_dependencies:
        _run(prefix, *install, "--no-deps", *recipe.pip_without_dependencies)


def _build_windows(pythons, folder):
    install = [_uv(folder), "pip", "install", "-q", "--python-platform=windows", "--python-version=3.11"]
    if not shutil.which("wine"):
        raise Unavailable("the tests for Windows need Debian's packages wine and wine64")
    create = ["micromamba", "create", "-q", "-y", "-p", folder / "python", "--platform", "win-64", "-c", "conda-forge"]
    _run(folder, *create, "python=3.11")
    variables = wine_variables(folder)
    for command in (["wineboot", "-i"], ["wine", "winecfg", "-v", "win10"]):
        _run(folder, *command, variables=variables | {"WINEDLLOVERRIDES": "mscoree=;mshtml=", "WINEPATH": ""})
    for name, packages in pythons.items():
        make = ["wine", folder / "python" / "python.exe", "-m", "venv", "--without-pip", f"Z:{folder / name}"]
        _run(folder, *make, variables=variables)
        _run(folder, *install, "--only-binary=:all:", "--target", folder / name / "Lib" / "site-packages", *packages)


if __name__ == "__main__":
    with ThreadPoolExecutor(3) as pool:
        for built in pool.map(
            lambda name: windows() if name == "windows" else environment(name), sys.argv[1:] or RECIPES
        ):
            print(built, flush=True)
