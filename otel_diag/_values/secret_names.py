"""Decides whether a name is that of a secret."""

from __future__ import annotations

from collections.abc import Iterable

from .patterns import pattern

_SECRET_NAMES = (
    "password passwords passwd passphrase secret secrets api_key api_keys apikey access_key private_key "
    "access_token auth_token accesstoken authtoken credential credentials authorization cookie pgpassword "
    "amz_signature goog_signature otlp_headers otlp_traces_headers otlp_metrics_headers otlp_logs_headers "
    "otel_diag_inherited account_key storage_key secret_key db_pass db_pwd mysql_pwd dbpassword "
    "hf_token api_token github_token gitlab_token bearer_token refresh_token session_token security_token"
)
# A name that ends in "token" is a secret, unless the word before is one of these, as in a language model's `eos_token`.
_MODEL_TOKEN_WORDS = frozenset(
    "pad eos bos unk sep cls mask next last first start end stop special per new".split()  # noqa: SIM905
)
# Only this much of a name is searched for the words of a secret.
MAX_NAME_LENGTH = 200
_MAX_CACHED_NAMES = 4096

_SECRET_VARIABLE = pattern(r"[A-Z\d_]+(?<!CACHE)_KEY|[A-Z\d_]*TOKEN_?\d+")
_WORD = pattern(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\x00-\x7f]+")


def _words(name: str) -> list[str]:
    """The words of a name in snake case, camel case or any other, in lower case."""
    return [word.lower() for word in _WORD.findall(name[:MAX_NAME_LENGTH])]


def _joined(words: list[str]) -> str:
    """With an underscore around each word, a search for a substring matches only whole words."""
    return f"_{'_'.join(words)}_"


class SecretNames:
    """The names of secrets: our own list, and those that the user adds."""

    def __init__(self, more_names: Iterable[str] = ()) -> None:
        phrases = [words for name in (*_SECRET_NAMES.split(), *more_names) if (words := _words(name))]
        self._phrases = tuple(map(_joined, phrases))
        # Text without one of these words cannot hold a secret's name, which spares it the slow search.
        hints = {"token", *(words[-1] for words in phrases)}
        self.hints = [hint for hint in hints if not any(other != hint and other in hint for other in hints)]
        self._is_secret_by_name: dict[str, bool] = {}

    def is_secret(self, name: str) -> bool:
        is_secret = self._is_secret_by_name.get(name)
        if is_secret is None:
            words = _words(name)
            joined = _joined(words)
            is_token = words[-1:] == ["token"] and not _MODEL_TOKEN_WORDS.intersection(words[-2:])
            # In capitals it is a variable, such as OPENAI_KEY or HF_TOKEN_2, and none of a model's own keys.
            is_variable = _SECRET_VARIABLE.fullmatch(name[:MAX_NAME_LENGTH]) is not None
            is_secret = is_token or is_variable or any(phrase in joined for phrase in self._phrases)
            if len(self._is_secret_by_name) < _MAX_CACHED_NAMES and len(name) <= MAX_NAME_LENGTH:
                self._is_secret_by_name[name] = is_secret
        return is_secret

    def is_beyond_doubt(self, name: str) -> bool:
        """False for a secret's name that a model could have too, such as `class_token` or `secret_head.weight`."""
        return name.isupper() or _joined(_words(name)).endswith(self._phrases)
