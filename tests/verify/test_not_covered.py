"""With `--verify`, nothing that went unchecked looks clean."""

import json

import pytest

CONVERTS = "import otel_diag\nwith otel_diag.span('tagger', kind='compile'): pass"


@pytest.mark.parametrize(
    ("source", "headline"), [(CONVERTS, "tagger was not checked"), ("pass", "the program was not checked")]
)
def test_a_run_without_a_verdict_says_so_and_warns(source, headline, shell):
    assert headline in shell.traced(source, flags=["--verify"]).stderr
    page = shell.cli("summary", "--fail-on", "warning", code=1).stdout
    assert page.startswith(headline) and "no failures" not in page
    (result,) = json.loads(shell.cli("sarif").stdout)["runs"][0]["results"]
    assert (result["ruleId"], result["level"]) == ("UNCHECKED", "warning")
    assert shell.latest().spans[0].get("diag.verdict") == "unchecked"


def test_so_does_a_program_that_asks_by_its_variable_and_only_then(shell):
    shell.python(CONVERTS, env={"OTEL_DIAG_VERIFY": "true"})
    assert [each["verdict"] for each in shell.json("zoo")["conversions"]] == ["unchecked"]
    shell.traced(CONVERTS)
    assert shell.json("summary", "--fail-on", "warning")["verifications"] == []
