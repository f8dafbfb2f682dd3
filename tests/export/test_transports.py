import pytest
import trustme

from tests.support.receiver import Receiver

OURS = "import otel_diag\notel_diag.traced(abs)(1)"
OFFICIAL = """
from opentelemetry.exporter.otlp.proto.{}.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
provider = TracerProvider()
provider.add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
provider.get_tracer("t").start_span("official").end()
"""


@pytest.mark.quick("http")
def test_headers_and_compression_are_those_of_the_official_exporter(shell, receiver):
    env = receiver.env | {
        "OTEL_EXPORTER_OTLP_HEADERS": "ignored=1",
        "OTEL_EXPORTER_OTLP_TRACES_HEADERS": "Authorization=Bearer%20abc==, x-team = npu",
        "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip",
    }
    shell.python(OURS, env=env)
    shell.python(OFFICIAL.format(receiver.protocol), env=env)
    names = ("authorization", "x-team", "ignored", "content-encoding", "content-type")
    ours, official = ([each.path, *map(each.headers.get, names)] for each in receiver.requests)
    assert ours == official and ours[1] == "Bearer abc=="


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.quick("http")
def test_mutual_tls(protocol, shell):
    authority, folder = trustme.CA(), shell.folder
    client = authority.issue_cert("client.example")
    authority.cert_pem.write_to_path(folder / "ca.pem")
    client.private_key_pem.write_to_path(folder / "key.pem")
    client.cert_chain_pems[0].write_to_path(folder / "client.pem")
    files = {"CERTIFICATE": "ca.pem", "CLIENT_KEY": "key.pem", "CLIENT_CERTIFICATE": "client.pem"}
    with Receiver(protocol, authority.issue_cert("127.0.0.1"), authority) as receiver:
        assert "did not reach" in shell.python(OURS, env=receiver.env | {"OTEL_DIAG_EXIT_TIMEOUT": "0.3"}).stderr
        assert receiver.spans == []
        shell.python(OURS, env=receiver.env | {f"OTEL_EXPORTER_OTLP_{name}": file for name, file in files.items()})
        assert len(receiver.spans) == 1


def test_a_credential_provider_supplies_the_session(shell, http):
    shell.write(
        "import requests\ndef session():\n    made = requests.Session()\n    made.auth = 'a', 'b'\n    return made",
        "mine.py",
    )
    shell.write("Name: mine\nVersion: 1", "mine-1.dist-info/METADATA")
    shell.write("[opentelemetry_otlp_credential_provider]\nmine = mine:session", "mine-1.dist-info/entry_points.txt")
    shell.python(OURS, env=http.env | {"OTEL_PYTHON_EXPORTER_OTLP_HTTP_CREDENTIAL_PROVIDER": "mine"})
    assert http.requests[0].headers["authorization"] == "Basic YTpi"


def test_the_variables_of_requests_apply(shell, http):
    shell.write("machine collector.invalid login a password b", "netrc")
    proxied = {"OTEL_EXPORTER_OTLP_ENDPOINT": "http://collector.invalid", "http_proxy": http.url, "NETRC": "netrc"}
    shell.python(OURS, env=proxied)
    assert (http.requests[0].headers["host"], http.requests[0].headers["authorization"]) == (
        "collector.invalid",
        "Basic YTpi",
    )
    with Receiver() as direct:
        shell.python(OURS, env=direct.env | {"http_proxy": http.url, "no_proxy": "127.0.0.1"})
    assert (len(direct.spans), len(http.spans)) == (1, 1)

    authority = trustme.CA()
    authority.cert_pem.write_to_path(shell.folder / "ca.pem")
    with Receiver("http", authority.issue_cert("127.0.0.1")) as secure:
        shell.python(OURS, env=secure.env | {"REQUESTS_CA_BUNDLE": "ca.pem"})
    assert len(secure.spans) == 1
