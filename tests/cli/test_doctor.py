import pytest
import trustme

from otel_diag._jaeger.processes import free_port
from tests.support.programs import python_of
from tests.support.receiver import Answer, Receiver

ENDPOINT, PROTOCOL = "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_PROTOCOL"


def cause(shell, env):
    """The one problem that the doctor finds, with its cure."""
    report = shell.cli("doctor", env=env, code=1).stdout.partition("Problems\n")[2]
    assert report.count("Cause:") == report.count("Cure:") == 1, report
    return report


@pytest.mark.quick("http")
def test_a_working_set_up_shows_each_settings_source_and_no_secret(shell, receiver):
    env = receiver.env | {"OTEL_EXPORTER_OTLP_HEADERS": "x-key=hunter2", "OTEL_RESOURCE_ATTRIBUTES": "password=hunter2"}
    out = shell.cli("doctor", "--dir", "here", env=env).stdout
    rows = {line.split()[0]: line for line in out.splitlines() if line.startswith("  ")}
    assert ENDPOINT in rows["endpoint"] and "command line" in rows["dir"] and "default" in rows["capture"]
    assert "standalone" in rows and "not installed" in rows["paddle_sot"] and "hunter2" not in out
    assert receiver.one("test span").resource["service.name"] == "otel-diag doctor"


def test_no_destination(shell):
    assert "otel-diag up" in cause(shell, {})


@pytest.mark.quick("http")
def test_nothing_listening(shell, receiver):
    assert "nothing listens" in cause(shell, receiver.env | {ENDPOINT: f"http://127.0.0.1:{free_port()}"})


@pytest.mark.quick("http")
def test_the_wrong_protocol_for_the_port(shell, receiver):
    other, speaks = ("http/protobuf", "gRPC") if receiver.protocol == "grpc" else ("grpc", "HTTP")
    assert f"port {receiver.port} speaks {speaks}" in cause(shell, receiver.env | {PROTOCOL: other})


@pytest.mark.quick("http")
def test_a_missing_scheme(shell, receiver):
    assert "has no scheme" in cause(shell, receiver.env | {ENDPOINT: f"127.0.0.1:{receiver.port}"})


@pytest.mark.full
def test_the_path_missing_or_doubled(shell, http):
    assert "/v1/traces is missing" in cause(shell, {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": http.url})
    assert "/v1/traces is doubled" in cause(shell, {ENDPOINT: f"{http.url}/v1/traces"})


@pytest.mark.quick("http")
def test_tls_against_plain_text(shell, receiver):
    assert "speaks plain text" in cause(shell, receiver.env | {ENDPOINT: receiver.url.replace("http", "https")})


@pytest.mark.parametrize("protocol", ["http", "grpc"])
@pytest.mark.full
def test_an_untrusted_certificate_and_plain_text_against_tls(protocol, shell):
    with Receiver(protocol, trustme.CA().issue_cert("127.0.0.1")) as receiver:
        assert "is not trusted" in cause(shell, receiver.env)
        assert "speaks TLS" in cause(shell, receiver.env | {ENDPOINT: receiver.url.replace("https", "http")})


@pytest.mark.parametrize(("status", "message"), [(401, "wants credentials"), (403, "does not allow")])
@pytest.mark.quick("http-401-wants credentials")
def test_refused_credentials(status, message, shell, receiver):
    receiver.answer = lambda spans: Answer(status)
    assert message in cause(shell, receiver.env)


@pytest.mark.full
def test_a_proxy_that_catches_loopback(shell, receiver):
    with Receiver() as proxy:
        proxy.answer = lambda spans: Answer(502)
        env = receiver.env | {"http_proxy": proxy.url, "no_proxy": "", "NO_PROXY": ""}
        assert "http_proxy sends requests for 127.0.0.1 to a proxy" in cause(shell, env)
        shell.cli("doctor", env=env | {"no_proxy": "127.0.0.1"})


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"OTEL_TRACES_SAMPLER": "traceidratio", "OTEL_TRACES_SAMPLER_ARG": "0"}, "drops every span"),
        ({"TRACEPARENT": f"00-{'1' * 32}-{'1' * 16}-00"}, "flagged as not sampled"),
        ({"OTEL_DIAG_CAPTRUE": "none"}, "did you mean OTEL_DIAG_CAPTURE?"),
        ({"OTEL_DIAG_ENDPOINT": "x"}, f"did you mean {ENDPOINT}?"),
        ({"OTEL_DIAG_DIR": "/dev/null/journal"}, "cannot be written"),
        ({"OTEL_DIAG_MAX_DISK": "lots"}, "expected a size"),
        ({"OTEL_SDK_DISABLED": "true"}, "turns tracing off"),
    ],
)
@pytest.mark.quick("env0-drops every span")
def test_mistakes_in_the_settings(env, message, shell, http):
    assert message in cause(shell, http.env | env)


@pytest.mark.full
def test_it_tries_the_integrations_against_what_is_installed(shell, http):
    out = shell.run(python_of("paddle"), "-m", "otel_diag", "doctor", env=http.env).stdout
    fitting = [line.split()[0] for line in out.splitlines() if line.split()[1:2] == ["fits"]]
    assert fitting == ["onnx", "onnxruntime", "paddle_sot", "polygraphy"]


def test_an_unknown_integration(shell, http):
    assert "no integration 'torch'" in cause(shell, http.env | {"OTEL_DIAG_INTEGRATIONS": "torch"})
