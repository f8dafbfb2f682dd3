"""Decides whether a name is that of a secret."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..patterns import pattern
from .secret_shapes import looks_like_a_path, looks_random

_SECRET_NAMES = (
    "password passwords passwd passphrase secret secrets api_key api_keys apikey access_key private_key "
    "access_token auth_token accesstoken authtoken credential credentials authorization cookie pgpassword "
    "amz_signature goog_signature otlp_headers otlp_traces_headers otlp_metrics_headers otlp_logs_headers "
    "otel_diag_inherited account_key storage_key secret_key db_pass db_pwd mysql_pwd dbpassword "
    "hf_token api_token github_token gitlab_token bearer_token refresh_token session_token security_token "
    "license_key licence_key wandb_key signing_key encryption_key subscription_key app_key auth_key master_key "
    "service_key deploy_key netrc_content sshpass"
)
# A name that ends in "token" is a secret, unless the word before is one of these, as in a language model's `eos_token`.
_MODEL_TOKEN_WORDS = frozenset(
    "pad eos bos unk sep cls mask next last first start end stop special per new".split()  # noqa: SIM905
)
# Only this much of a name is searched for the words of a secret.
MAX_NAME_LENGTH = 200
_MAX_CACHED_NAMES = 4096

# A name with such an ending is a secret's if it is in capitals and has another word, as GH_PAT. Else its value decides.
_DOUBTFUL_ENDINGS = frozenset(("key", "pass", "pat", "pw", "pwd", "cred", "creds"))
# Before such an ending, these words are a model's or a compiler's, as in MODEL_KEY and OPT_PASS.
_MODEL_WORDS = frozenset(
    "cache model checkpoint ckpt weight weights state dict input output feature label image text data config sort "  # noqa: SIM905
    "group object s3 blob artifact metric layer node graph opt optimizer compiler fusion rewrite lowering forward "
    "backward first second last single public primary partition idempotency tvm llvm mlir onnx ort fx relax".split()
)
# A name with such an ending tells where a secret is, or how it is used.
_ABOUT_A_SECRET = pattern(
    r".*[-_](file|path|dir|url|uri|endpoint|name|type|mode|provider|backend|project|region|id)", re.IGNORECASE
)
_LABELS = tuple(f"{sign}{word}" for sign in "-_" for word in ("file", "name", "path", "type", "provider"))
_NUMBERED_TOKEN = pattern(r"[A-Z\d_]*TOKEN_?\d+")
_WORD = pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")


def _words(name: str) -> list[str]:
    """The words of a name in snake case, camel case or any other, in lower case."""
    return [word.lower() for word in _WORD.findall(name[:MAX_NAME_LENGTH])]


def _joined(words: list[str]) -> str:
    """With an underscore around each word, a search for a substring matches only whole words."""
    return f"_{'_'.join(words)}_"


def _is_about_a_model(name: str) -> bool:
    return re.split(r"[-_.]", f"_{name[:MAX_NAME_LENGTH].lower()}")[-2] in _MODEL_WORDS


class SecretNames:
    """The names of secrets: our own list, and those that the user adds."""

    def __init__(self, more_names: Iterable[str] = ()) -> None:
        phrases = [words for name in (*_SECRET_NAMES.split(), *more_names) if (words := _words(name))]
        self._phrases = tuple(map(_joined, phrases))
        # Text without one of these words cannot hold a secret's name, which spares it the slow search.
        hints = {"token", "auth", "_pat", "_pw", "pass", "cred", "key", *(words[-1] for words in phrases)}
        self.hints = [hint for hint in hints if not any(other != hint and other in hint for other in hints)]
        self._is_secret_by_name: dict[str, bool] = {}
        self._may_be_secret_by_name: dict[str, bool] = {}

    def is_secret(self, name: str) -> bool:
        is_secret = self._is_secret_by_name.get(name)
        if is_secret is None:
            words = _words(name)
            joined = _joined(words)
            is_token = words[-1:] == ["token"] and not _MODEL_TOKEN_WORDS.intersection(words[-2:])
            # In capitals it is a variable, such as OPENAI_KEY or HF_TOKEN_2, and none of a model's own keys.
            is_doubtful = len(words) > 1 and words[-1] in _DOUBTFUL_ENDINGS and not _is_about_a_model(name)
            is_variable = (is_doubtful and name.isupper()) or bool(_NUMBERED_TOKEN.fullmatch(name[:MAX_NAME_LENGTH]))
            is_login = words[-1:] == ["auth"] and words[-2:-1] not in (["use"], ["no"], ["skip"], ["with"])
            is_secret = is_token or is_variable or is_login or any(phrase in joined for phrase in self._phrases)
            if len(self._is_secret_by_name) < _MAX_CACHED_NAMES and len(name) <= MAX_NAME_LENGTH:
                self._is_secret_by_name[name] = is_secret
        return is_secret

    def may_be_secret(self, name: str) -> bool:
        may_be = self._may_be_secret_by_name.get(name)
        if may_be is None:
            words = _words(name)
            is_doubtful = bool(words) and words[-1] in _DOUBTFUL_ENDINGS and "cache" not in words and name != "PWD"
            may_be = is_doubtful or self.is_secret(name)
            if len(self._may_be_secret_by_name) < _MAX_CACHED_NAMES and len(name) <= MAX_NAME_LENGTH:
                self._may_be_secret_by_name[name] = may_be
        return may_be

    def hides(self, name: str, value: str | None) -> bool:
        """Whether this name makes a secret of this text, or of a value that is no text."""
        if self.is_secret(name):
            is_path = value is not None and "/" in value and looks_like_a_path(value)
            is_label = value is not None and name.lower().endswith(_LABELS) and not looks_random(value)
            return not (is_path or is_label)
        if not value or not self.may_be_secret(name):
            return False
        # A key on the command line is a secret unless it reads as a name or a path.
        is_key_flag = name.startswith("--") and name.lower().endswith("key") and not _is_about_a_model(name)
        return looks_random(value) or (is_key_flag and re.fullmatch(r"[^\s_./]{12,}", value) is not None)

    @staticmethod
    def is_about_a_secret(name: str) -> bool:
        return _ABOUT_A_SECRET.fullmatch(name) is not None

    def is_beyond_doubt(self, name: str) -> bool:
        """False for a secret's name that a model could have too, such as `class_token` or `secret_head.weight`."""
        return name.isupper() or _joined(_words(name)).endswith((*self._phrases, "_auth_"))
