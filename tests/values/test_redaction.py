import random
import re
from urllib.parse import quote

import pytest

import otel_diag
from otel_diag import infra
from otel_diag._settings.table import Settings
from otel_diag._values.capture import Capture
from tests.support.programs import ON, one

SECRET = "Zq7hunter2Zq7"


def scrubbed(text):
    return Capture(Settings({}, {})).text(text)


@pytest.mark.parametrize(
    "text",
    [
        "--token  X",
        "--token\tX --opset 17",
        "--use_auth_token --token X",
        "['--use_auth_token', '--token', 'X']",
        "mysql -password X",
        "DB_PASSWORD=ab&X",
        "DB_PASSWORD=ab;c)X",
        "password: two X",
        'password="ab"X',
        "password='it''s X'",
        "db:\n  password:\n    X\n  host: h",
        "password: |\n  first\n\n  X\nhost: h",
        "password:\nX",
        "secrets:\n- a\n- X\nhost: h",
        "token:\n  X",
        '{"credentials": {\n"a": {"b": 1},\n"c": "X"\n}}',
        r"{\"password\": \"a X\"}",
        'password = """a\nX"""',
        "export API_KEY=a\\\nX",
        "os.environ['HF_TOKEN'] = 'X'",
        "API key: X",
        "Invalid access token: X",
        "invalid token: X",
        "token=X",
        "s3://KEY:abc/X@bucket",
        "Bearer X",
        "https://b.s3/m.onnx?X-Amz-Credential=a&X-Amz-Signature=X",
        "X-Amz-Signature=X",
        "https://a.blob/m.onnx?sv=1&sig=X",
        "-----BEGIN RSA PRIVATE KEY-----\nabc\nX\n-----END RSA PRIVATE KEY-----",
        "OTEL_EXPORTER_OTLP_HEADERS=x-team=X",
        "Max retries exceeded with url: /m.onnx?sv=1&sig=X (Caused by",
        "https://alice@corp.com:X@proxy:8080",
        '{"name": "DB_PASSWORD", "value": "X"}',
        "- name: DB_PASSWORD\n  value: X",
        "<password>X</password>",
        'hf_token: str = "X"',
        'token = SecretStr("X1")',
        '{"Authorization": "token " + "X"}',
        "convert --token \\\n  X",
        "args:\n- --token\n- X",
        "[(b'authorization', b'Basic X')]",
        '[["x-api-key", "X"]]',
        "Incorrect API key provided: X",
        "OPENAI_KEY=X",
        "AccountName=a;AccountKey=X",
    ],
)
@pytest.mark.parametrize("secret", [SECRET, "opensesame"])
def test_what_follows_a_secrets_name_is_hidden(text, secret):
    text = re.sub(r"X(?![-A-Z])", secret, text)
    assert secret not in scrubbed(text) and "<redacted>" in scrubbed(text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("password: a b\nop: Conv", "password: <redacted>\nop: Conv"),
        ("db:\n  password:\n    a\n  op: Conv", "db:\n  password:<redacted>\n  op: Conv"),
        ("{'password': 'a b', 'op': 'Conv'}", "{'password': <redacted>, 'op': 'Conv'}"),
        ("404 for https://h/m?token=abc&x=1 in Conv", "404 for https://h/m?token=<redacted> in Conv"),
        ('    if not password:\n  File "m.py", line 3', '    if not password:\n  File "m.py", line 3'),
        ("--use_auth_token --opset 17", "--use_auth_token --opset 17"),
    ],
)
def test_what_follows_the_line_or_the_block_stays(text, expected):
    assert scrubbed(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "size mismatch for class_token: copying a param with shape torch.Size([1, 1, 768]) from checkpoint",
        "size mismatch for secret_head.weight: copying a param with shape torch.Size([4])",
        "Unexpected token: ')' at line 3",
        "Got invalid dimensions for input 'token': index 1 Got: 5 Expected: 3",
        'def forward(self, p_class_token: "f32[1, 1, 768]", x: "f32[2, 3]"):',
        "%token : Float(1, 3, strides=[3, 1]) = aten::relu(%x)",
        "    token = self.embed(ids).sum(dim=1)",
        "    batch_class_token = self.class_token.expand(n, -1, -1)",
        "    token = hidden + position",
        "    return self.step(token=token, cache=cache)",
        "    def step(self, token: torch.Tensor, cache: int):",
        "    if token:\n    ^^^^^",
        "dynamic_shapes={'token': {0: Dim('batch')}, 'mask': None}",
        "token: [1, 128], token_type_ids: [1, 128]",
        "no overload matches signature: (Tensor self, int dim) -> Tensor",
        "KeyError: 'token'",
        "Missing key: encoder.weight; key=query",
        "cannot reach http://host:8080/models/resnet@v2",
        "aten::_make_token() is not supported",
        "%p_class_token : [num_users=1] = placeholder[target=p_class_token]",
        "p_class_token: PARAMETER target='class_token'",
        "Token is required (`token=True`), but no token found.",
        "from_pretrained(name, use_auth_token=True, torch_dtype=torch.float16)",
        "token = hidden_states + pos",
        "token = (logits / t).argmax(-1)",
        "self.decoder(token=input_ids, past=past)",
        "def step(token: LongTensor, cache: Cache)",
        "hidden[:, n_token:, :]",
        'input_names=("token", "mask"), image_token="<image>"',
        "argument --token: expected one argument",
    ],
)
def test_a_converters_own_words_stay(text):
    assert scrubbed(text) == text


def test_the_value_of_a_secret_variable_is_hidden_wherever_it_turns_up(diag_spans, monkeypatch, tmp_path):
    echo = otel_diag.traced(lambda value: value)
    echo("an_ordinary_name")
    monkeypatch.setenv("HF_TOKEN", SECRET)  # As a `.env` file that is loaded late would.
    monkeypatch.setenv("SHORT_PASSWORD", "Conv")
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path))
    for value in (SECRET, SECRET, f"hf_{SECRET}", [SECRET.encode()], f"401 for {SECRET}"):
        echo(value)
    with otel_diag.span(SECRET, anything=SECRET) as span, otel_diag.node(SECRET, op="Conv", name=tmp_path):
        span.log("info", SECRET, code=SECRET)
    assert not [span.name for span in diag_spans if SECRET in span.to_json()]
    assert one(diag_spans, "node Conv").attributes["diag.node.name"] == str(tmp_path)


@pytest.mark.parametrize(
    "secret", ["p@ss/w\\ord'+1", "first line 123\nsecond line 456", random.Random(1).randbytes(4000).hex()]
)
def test_a_secrets_value_is_known_when_it_is_quoted_or_cut(secret, monkeypatch):
    monkeypatch.setenv("SERVICE_SECRET", secret)
    for form in (repr(secret), quote(secret, safe=""), secret.splitlines()[-1]):
        assert scrubbed(f"got {form}").replace("<redacted>", "").strip("\"'") in ("got ", "got '", 'got "')
    assert Capture(Settings({}, {})).tail(f"got {secret} at last", 100).endswith("<redacted> at last")


def test_the_values_of_secret_flags_and_headers_reach_neither_disk_nor_receiver(shell, http):
    source = """
        import os, sys, otel_diag
        otel_diag.traced(name="show")(lambda environment: None)(
            {name: value for name, value in os.environ.items() if "OTEL" in name}
        )
        raise ValueError(f"refused {sys.argv[-1]} and {os.environ['OTEL_EXPORTER_OTLP_HEADERS'][-13:]}")
    """
    env = http.env | {"OTEL_EXPORTER_OTLP_HEADERS": f"x-team=short,authorization=Bearer%20{SECRET[::-1]}"}
    shell.traced(source, "--use_auth_token", "--token", SECRET, env=env, code=1)
    stored = [path.read_bytes() for path in shell.journal.rglob("*") if path.is_file()]
    everything = b"".join(stored + [span.raw.SerializeToString() for span in http.spans]).decode("latin-1")
    assert "refused <redacted> and <redacted>" in everything
    assert not [each for each in (SECRET, SECRET[::-1], "x-team") if each in everything]


@pytest.mark.parametrize("decorator", ["traced", "step", "diagnose_call"])
def test_the_result_of_a_function_that_is_named_for_a_secret_is_hidden(decorator, diag_spans):
    context = infra.DiagnosticContext("converter", "1")
    options = {"format_argument": repr}
    diagnose = otel_diag.diagnose_call(lambda: context, infra.Rule("R1", "rule", "message"), **options)
    decorate = diagnose if decorator == "diagnose_call" else getattr(otel_diag, decorator)

    def get_token():
        return "abc"

    def next_token():
        return "word"

    with otel_diag.span("root"):
        for function in map(decorate, (get_token, next_token)):
            function(), function()
    recorded = "".join(span.to_json() for span in diag_spans)
    assert (recorded.count("<redacted>"), recorded.count("word"), "'abc'" in recorded) == (2, 2, False)


def test_a_code_is_scrubbed(diag_spans):
    with otel_diag.span("root") as span:
        span.fail("refused", code="token=hunter2")
    assert "hunter2" not in diag_spans[0].to_json()


@pytest.mark.parametrize(("value", "warns"), [("0", False), ("nothing", True), ("true", True)])
@pytest.mark.quick("0-False")
def test_a_capture_setting_that_is_not_understood_records_no_values(value, warns, shell):
    source = "import otel_diag\nwith otel_diag.span('root', prompt='stays'): otel_diag.traced(len)('private')"
    done = shell.python(source, env=ON | {"OTEL_DIAG_CAPTURE": value})
    root, call = shell.latest().spans
    assert "private" not in str(call.attributes) and root.attributes["diag.attr.prompt"] == "stays"
    assert ("recording no values" in done.stderr) == warns


def test_a_stack_that_was_recorded_before_hides_a_secret_that_is_learnt_later(diag_spans, monkeypatch):
    @otel_diag.traced
    def fail():
        raise ValueError(len("learnt-only-later"))

    for _ in range(2):
        with pytest.raises(ValueError):
            fail()
        monkeypatch.setenv("DB_PASSWORD", "learnt-" + "only-later")
    first, second = (str(dict(span.events[0].attributes)) for span in diag_spans)
    assert "only-later" in first and "only-later" not in second


def test_a_word_that_was_recorded_before_is_hidden_once_it_is_a_secret(diag_spans, monkeypatch):
    @otel_diag.traced
    def connect(word):
        otel_diag.current().log("warning", word)
        return word

    for _ in range(2):
        connect("LearntOnlyLater")
    monkeypatch.setenv("DB_PASSWORD", "LearntOnlyLater")
    connect("LearntOnlyLater")

    *_, before, after = (str([dict(each.attributes) for each in (span, *span.events)]) for span in diag_spans)
    assert before.count("LearntOnlyLater") == 3
    assert "LearntOnlyLater" not in after
