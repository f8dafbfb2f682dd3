"""Judges a value by its own form: as a well-known kind of token, as random text, or as a path."""

from __future__ import annotations

from .. import HIDDEN
from ..patterns import pattern

SHORTEST_TOKEN = 20

# Each issuer's prefix, and what follows it.
_TOKEN_SHAPES = (
    r"(?:hf|api_org|gsk|r8|npm|ghp|gho|ghu|ghs|ghr|shpat|rpa|fw)_[A-Za-z0-9]{20,}",
    r"(?:github_pat|dckr_pat|dop_v1|wandb_v1|lsv2_pt|lsv2_sk|sntrys|sntryu|pcsk|KGAT|glsa|glc)_[\w=+/-]{20,}",
    r"(?:sk|rk)_(?:live|test)_[A-Za-z0-9]{16,}",
    r"(?:sk|glpat|gldt|glrt|glcbt|glptt|nvapi|pypi|xox[abeprs]|xapp|xai|pplx|GOCSPX|tvly)"
    r"-(?=[\w.-]*\d)[\w.-]{17,}[\w-]",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|dapi[0-9a-f]{32}|hv[sb]\.[\w-]{20,}",
    r"(?:AKCp|cmVmdGtu|ATATT)[\w=+/-]{30,}|SG\.[\w-]{16,}\.[\w-]{16,}",
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",  # A JWT.
    r"(?<=hooks\.slack\.com/)\w+/[\w/]{16,}|(?<=discord\.com/api/webhooks/)[\w/-]{20,}",
)
# `\n` before a token is a line break that `repr` has spelt out, and `-t` a flag to which the token is joined.
_TOKEN = pattern(rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=-[a-z])|(?<=%3D)|(?<=%20))(?:{'|'.join(_TOKEN_SHAPES)})")
# Every token has a stretch like this, and little other text does. Looking for it is several times quicker.
_STRETCH_OF_A_TOKEN = pattern(r"[A-Za-z0-9]{10}")
_PRIVATE_KEY = pattern(r"(-----BEGIN [A-Z ]{0,40}PRIVATE KEY[A-Z ]{0,10}-----)[\s\S]*?(?=-----END|\Z)")
_END_OF_PRIVATE_KEY = pattern(r"\A[\w+/=\s\\]{32,}(?=-----END [A-Z ]{0,40}PRIVATE KEY)")

_PATH = pattern(r"(?:\w+://|[A-Za-z]:\\)?[\w.~@/\\ -]*\w\.[a-z][a-z0-9_]{0,11}|(?:~|\.{0,2})(?:/[a-z\d_.-]+){2,}/?")
_PARTS = pattern(r"[^\W_]+")
_RUNS = pattern(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_WORD = pattern(r"[A-Z](?=[a-z]?[aeiouy])[a-z]{3,}")
_LIKE_A_KEY = pattern(r"[!@#$%^&*+=?]|\d{5}|^(?:[A-Z\d]{4,}-){2,}[A-Z\d]{4,}$")


def hide_tokens(text: str) -> str:
    """The text without tokens of a well-known shape, and without private keys."""
    if len(text) < SHORTEST_TOKEN or not _STRETCH_OF_A_TOKEN.search(text):
        return text
    if "PRIVATE KEY" in text:
        text = _END_OF_PRIVATE_KEY.sub(HIDDEN, _PRIVATE_KEY.sub(rf"\1{HIDDEN}", text))
    return _TOKEN.sub(HIDDEN, text)


def looks_like_a_path(value: str) -> bool:
    """Whether it is a file's name with its extension, or an absolute path. The file need not exist."""
    return len(value) < 1024 and _PATH.fullmatch(value) is not None


def looks_random(value: str) -> bool:
    """False for what people make of words and small numbers, such as `encoder.layer.11.output` or `resnet50_v2`."""
    if not 8 <= len(value) <= 4096 or len(value.split()) != 1 or looks_like_a_path(value):
        return False
    for part in _PARTS.findall(value):
        runs = len(_RUNS.findall(part))
        is_made_of_words = sum(map(len, _WORD.findall(part))) > 0.6 * len(part)
        if not is_made_of_words and runs >= (4 if len(part) >= 12 else 5) and len(part) / runs < 4.5:
            return True
    return _LIKE_A_KEY.search(value) is not None
