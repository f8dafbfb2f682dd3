from hypothesis import example, given
from hypothesis import strategies as st

from otel_diag.infra._deferred import format_or_defer
from otel_diag.infra.formatter import format_argument


@given(st.integers() | st.floats() | st.text() | st.booleans() | st.none())
@example(2**64)
@example("x" * 100_000)
def test_the_quick_way_for_scalars_gives_the_same_text(value):
    assert format_or_defer(value) == format_argument(value)
