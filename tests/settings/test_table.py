import pytest

import otel_diag
from otel_diag._settings.destination import destinations
from otel_diag._settings.table import Settings, spell

OTLP = "OTEL_EXPORTER_OTLP_"


@pytest.mark.parametrize(
    ("environ", "expected"),
    [
        ({}, []),
        ({f"{OTLP}ENDPOINT": "  "}, []),
        ({f"{OTLP}ENDPOINT": "http://h:4318/"}, [("http/protobuf", "http://h:4318/v1/traces")]),
        ({f"{OTLP}ENDPOINT": "http://h:4317"}, [("grpc", "http://h:4317")]),
        ({f"{OTLP}ENDPOINT": "http://h:43170"}, [("http/protobuf", "http://h:43170/v1/traces")]),
        ({f"{OTLP}ENDPOINT": "http://h:1", f"{OTLP}TRACES_PROTOCOL": "GRPC"}, [("grpc", "http://h:1")]),
        ({f"{OTLP}ENDPOINT": "http://a", f"{OTLP}TRACES_ENDPOINT": "http://b/x"}, [("http/protobuf", "http://b/x")]),
        ({"OTEL_TRACES_EXPORTER": "otlp"}, [("http/protobuf", "http://localhost:4318/v1/traces")]),
        ({"OTEL_TRACES_EXPORTER": "none", f"{OTLP}ENDPOINT": "http://h"}, []),
        ({"OTEL_TRACES_EXPORTER": "console", f"{OTLP}ENDPOINT": "http://h"}, [("console", "")]),
    ],
)
def test_destinations(environ, expected):
    assert [(each.protocol, each.url) for each in destinations(Settings({}, environ))] == expected


def test_keywords_override_the_environment_and_take_their_own_types(tmp_path):
    keywords = {
        "max_disk": 2**20,
        "propagate": False,
        "redact": ["pin code"],
        "headers": {"a": "b=c,d"},
        "dir": tmp_path,
    }
    settings = Settings({name: spell(name, value) for name, value in keywords.items()}, {"OTEL_DIAG_MAX_DISK": "1"})
    assert (settings.max_disk, settings.propagate, settings.redact) == (2**20, False, ("pin_code",))
    assert (settings.headers, settings.dir) == ({"a": "b=c,d"}, str(tmp_path))


def test_a_bad_value_warns_once_and_the_default_applies(monkeypatch, caplog):
    monkeypatch.setenv("OTEL_DIAG_MAX_VALUE", "16MMM")
    otel_diag.configure()
    otel_diag.configure()
    (message,) = caplog.messages
    assert all(part in message for part in ("OTEL_DIAG_MAX_VALUE", "16MMM", "1.5GiB"))
    assert Settings().max_value == 4096


def test_bad_headers_are_not_repeated_in_the_warning():
    ((problem, _, _),) = Settings({}, {f"{OTLP}HEADERS": "Bearer hunter2"}).problems
    assert "hunter2" not in problem


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="endpiont"):
        otel_diag.configure(endpiont="x")
