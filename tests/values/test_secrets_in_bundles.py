"""Each kind of secret, from a real run into a real bundle. The tokens are made up, and put together as the test runs."""

import json
import sys
import zipfile

import pytest

from otel_diag._settings.table import Settings
from otel_diag._values.capture import Capture

BODY = "q7Zr2Lm9Xw4Kp1Vb8Nc5Td3Hy6Js0Fg2Ua"
X = "Zq7hunter2Zq7kM4x"
TOKENS = [
    f"hf_{BODY}", f"ghp_{BODY}ab", f"github_pat_11{BODY}", f"glpat-{BODY[:20]}", f"sk-proj-{BODY}", f"AIza{BODY}a",
    "AKIA" + BODY[:16].upper(), f"xoxb-12-{BODY}", f"eyJ{BODY}.eyJ{BODY}.{BODY}",
    f"-----BEGIN PRIVATE KEY-----\\n{BODY}\\n-----END PRIVATE KEY-----",
]  # fmt: skip
TRACED = (
    "import os, sys, otel_diag\n@otel_diag.traced\ndef download(model=0, **options):\n    raise OSError(f'{MESSAGE}')\n"
)
QUOTES_ARGUMENT = "import sys\nraise OSError(sys.argv[-1].rpartition(':')[2].rpartition('=')[2] + ' was refused')"
QUOTES_VARIABLE = "import os\nraise OSError(os.environ[{!r}] + ' was refused')"

# Each has a script, its arguments and its variables.
JOBS = {
    "a keyword that the message quotes": (TRACED.replace("MESSAGE", 'options["token"]') + "download(token=sys.argv[1])", [X], {}),
    "a pair for auth": (TRACED.replace("MESSAGE", 'options["auth"][1]') + f"download(auth=('bob', '{X}'))", [], {}),
    "a variable of the frame": (f"def f(token):\n    raise OSError(token + ' was refused')\nf('{X[:5]}' + '{X[5:]}')", [], {}),
    "a header from a file": (
        f"import http.client\nconnection = http.client.HTTPConnection('127.0.0.1')\nconnection.putrequest('GET', '/')\n"
        f"connection.putheader('x-team', '{X[:5]}' + '{X[5:]}\\n')",
        [], {},
    ),
    "netrc": (f"raise OSError('bad line: machine hub login bob password {X}')", [], {}),
    "JSON": ("import json, os\nraise OSError(json.loads(os.environ['HUB']).popitem()[1])", [], {"HUB": json.dumps({"user": "bob", "password": X})}),
    "a key of a dictionary": (f"c = {{'api_key': '{X[:5]}' + '{X[5:]}'}}\nraise OSError(c['api_key'] + ' was refused')", [], {}),
    "an attribute": (f"class c: pass\nc = c()\nc.api_key = '{X[:5]}' + '{X[5:]}'\nraise OSError(c.api_key + ' was refused')", [], {}),
    "a variable on stderr": (f"import sys\ndef f(token): print('using', token, file=sys.stderr)\nf('{X[:5]}' + '{X[5:]}')\nexit(1)", [], {}),
    "a table of settings": (f"raise OSError('api_key ........ {X[:5]}' + '{X[5:]}')", [], {}),
    "a quoted command": (f"import subprocess\nsubprocess.run(['false', '-p', '{X[:5]}' + '{X[5:]}'], check=True)", [], {}),
    "joined to -p": ("1 / 0", [f"-p{X}"], {}),
    "hydra": (QUOTES_ARGUMENT, [f"+hub.token={X}"], {}),
    "-u": (QUOTES_ARGUMENT, ["-u", f"bob:{X}"], {}),
    **{flag: (QUOTES_ARGUMENT, [flag, X], {}) for flag in ("--key", "--license-key", "--wandb_key", "-t")},
    **{name: (QUOTES_VARIABLE.format(name), [], {name: X}) for name in ("GH_PAT", "ARTIFACTORY_PASS", "NEXUS_AUTH", "SSHPASS")},
}  # fmt: skip


def bundle_of(shell, source, *arguments, env=None, bundle_env=None):
    shell.cli("run", "--", sys.executable, shell.write(source), *arguments, env=env, code=1)
    printed = shell.cli("bundle", "-o", "run.zip", env=bundle_env).stderr
    with zipfile.ZipFile(shell.folder / "run.zip") as archive:
        return printed + b"".join(map(archive.read, archive.namelist())).decode("latin-1")


@pytest.mark.parametrize("name", JOBS)
@pytest.mark.quick("a keyword that the message quotes")
def test_no_file_of_a_bundle_has_the_secret(name, shell):
    source, arguments, env = JOBS[name]
    content = bundle_of(shell, source, *arguments, env=env)
    assert X not in content and "<redacted>" in content
    assert shell.json("summary", "run.zip")["run"]["journal_warnings"] == []


@pytest.mark.parametrize("token", TOKENS)
def test_a_token_of_a_known_shape_needs_no_name(token):
    capture = Capture(Settings({}, {}))
    shown = [
        capture.text(f'login("{token}")'),
        capture.plain(token),
        *capture.redactor.command(["x.py", token, f"-t{token}"]),
    ]
    assert BODY[4:16].lower() not in str(shown).lower()


def test_bundle_hides_what_is_known_only_when_it_runs(shell):
    source = "import sys\nraise OSError(sys.argv[1])"
    assert X in bundle_of(shell, source, X)
    assert X not in bundle_of(shell, source, X, bundle_env={"HUB_TOKEN": X})


def test_a_missing_file_under_a_secrets_name_stays_readable(shell):
    env = {"MODEL_KEY": "models/resnet50.onnx", "GOOGLE_APPLICATION_CREDENTIALS": "/keys/gone.json"}
    source = "import os\nraise OSError(f\"{os.environ['MODEL_KEY']}, {os.environ['GOOGLE_APPLICATION_CREDENTIALS']}\")"
    assert "models/resnet50.onnx, /keys/gone.json" in bundle_of(shell, source, env=env)


@pytest.mark.parametrize(
    "text",
    [
        "Could not load credentials: no such profile",
        "MODEL_KEY=models/resnet50.onnx",
        "--key encoder.layer.11.output --pass constant-folding",
        "OPT_PASS=fuse_bn_into_conv OUTPUT_KEY=last_hidden_state",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "--secret-name hub-pull-staging",
        "Bearer token required",
        "TVM_PASS=FoldScaleAxis, failed pass: FuseConv2dBN",
        "hf_hub_download failed in sk-learn-pipeline-converter",
        "key = key.reshape(batch, 64, 12345)",
    ],
)
def test_a_cause_stays_readable(text):
    assert Capture(Settings({}, {})).text(text) == text
