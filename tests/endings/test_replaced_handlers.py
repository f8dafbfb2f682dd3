"""A crash has its stack although a library has replaced the signal's handler, and that handler still runs."""

import pytest

from tests.support.answers import WITHOUT_NATIVE, Reports, marked_line
from tests.support.programs import OTEL_DIAG, python_of

pytestmark = pytest.mark.full

IN_A_DATA_LOADER = """
import ctypes, torch
class Images(torch.utils.data.Dataset):
    def __len__(self): return 2
    def __getitem__(self, index):
        return ctypes.string_at(0)  # HERE
list(torch.utils.data.DataLoader(Images(), num_workers=1))
"""
AFTER_TVM = "import ctypes, tvm\nctypes.string_at(0)  # HERE"


@pytest.mark.parametrize("otel_diag", [OTEL_DIAG, WITHOUT_NATIVE], ids=["native", "plain"])
@pytest.mark.parametrize(
    ("source", "code", "librarys_words"),
    [(IN_A_DATA_LOADER, 1, "Unexpected segmentation fault"), (AFTER_TVM, 139, "Segfault encountered")],
    ids=["DataLoader", "TVM"],
)
def test_a_segfault_has_its_line(source, code, librarys_words, otel_diag, shell):
    path = shell.write(source)
    done = shell.run(*otel_diag, "run", "--", python_of("converters"), path, code=code)
    assert librarys_words in done.stderr
    assert Reports(shell).json["ending"]["source"] == marked_line(path)[0]
