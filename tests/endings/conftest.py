import shutil
import subprocess
import sysconfig
from pathlib import Path

import pytest

from tests.support.programs import missing


@pytest.fixture(scope="session")
def built_extension(tmp_path_factory):
    if not shutil.which("g++"):
        missing("the crashing extension needs g++")
    library = tmp_path_factory.mktemp("extension") / "faulty.so"
    source = Path(__file__).with_name("faulty.cpp")
    headers = sysconfig.get_path("include")
    subprocess.run(["g++", "-shared", "-fPIC", "-pthread", "-O0", f"-I{headers}", source, "-o", library], check=True)
    return library


@pytest.fixture
def faulty(built_extension, shell):
    """Lets the test's programs `import faulty`."""
    shutil.copy(built_extension, shell.folder)
