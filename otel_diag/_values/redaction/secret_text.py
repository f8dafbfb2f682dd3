"""The first rule of redaction: in free text, what follows a secret's name is hidden to the end of its line or block."""

from __future__ import annotations

import re
from functools import partial

from .. import HIDDEN
from ..patterns import pattern
from .secret_names import SecretNames
from .secret_shapes import looks_random

# This matches a name with what leads on to its value. A `\n` before the name is a line break that `repr` has spelt out.
_NAMED = pattern(
    r"""(?:(?<=\\[nrt])|(?<![\w.\\-]))(?P<name>[\w.-]{1,80})(?:"""
    r"""(?:["']?,?\s{1,40}["']?value)?"""  # As in `name: DB_PASSWORD` with `value:` below it.
    r"""(?:\\?["']\]?)?[ \t]{0,40}(?P<sign>=>|:=|=(?!=)|:(?!:)|\.{4,80})"""
    r"""|(?P<comma>["'],)|(?P<tag>>)|(?=\s))[ \t]*"""  # These count only in a pair, in a tag, or after a flag.
)
_WORDS_BEFORE = pattern(r"""(?:(\w+) )?(\w+) ["']?$""")
_OPENING_OF_PAIR = pattern(r"""(?:\(|\[\[|\], ?\[)b?["']$""")
_MAX_LOOK_BACK_LENGTH = 32
_MAX_URL_LENGTH = 2048
_MAX_EXPRESSION_LENGTH = 120
_PARTICIPLES = ("provided", "given", "used", "is", "was")
# After these, "token" is a piece of text that a parser has met, or the name of one of the model's values.
_WORDS_OF_CONVERTERS = frozenset(
    "unexpected expected unknown unrecognized unrecognised illegal at near input output node tensor".split()  # noqa: SIM905
)
_SWITCH = pattern(r"(?:None|True|False)(?![^\s,;:)\]}`])")
# After a name that a model could have too, these are no credentials.
_ORDINARY_VALUE = pattern(
    r"""(?:int|str|float|bool|\w*Tensor|-?\d{1,6}(?:\.\d+)?)(?![^\s,;:)\]}])"""  # A type, or a small number.
    r"""|["']?[A-Za-z_][\w.]{0,80}[(\[]|(?:self|torch|nn|np|tf)\."""  # An expression, or a type with its shape.
    r"""|[a-z]{1,12}(?:_[a-z]{1,12})+[,)]"""  # A variable in a call.
    r"""|[(\[{](?! ?["'])|[,)\]]|["']<"""  # A shape, a slice, or a special token of a vocabulary.
)
_BEGINNING_OF_SENTENCE = pattern(r"(?:[A-Za-z][a-z]{0,11}(?:_[a-z]{1,12})*|[A-Z_]{1,16}),? \S")
# Code that holds a literal like this one is hidden all the same.
_LITERAL_LIKE_A_KEY = pattern(r"""["'](?=[^"'\d]*\d)[\w+/=-]{8,}["']""")
_QUOTED = pattern(r"""[bruf]?(?:("{3}|'{3})[\s\S]*?(?:\1|\Z)|(["'])(?:(?!\2)[^\\\n]|\\.)*\2(?![^\s,;)\]}]| \+))""")
_LITERAL_IN_MAPPING = pattern(r"(?:-?[\d.]+|None|null|[Tt]rue|[Ff]alse)(?=[,}])")
_ALREADY_HIDDEN = pattern(rf"""{HIDDEN}(?![^\s,;)\]}}"'…])""")
_NEXT_FLAG = pattern(r"""["']?--[a-z]""")
_REST_OF_URL = pattern(r"""[^\s"']*""")
_INDENTATION = pattern(r"""[ \t]*(?:- |export )?["']?""")
_BRACKETS = pattern(r"[\[\]{}]")

# In these forms it is the place that marks a secret. Group 1 is what stays.
# A password may have a slash in it. What looks like a port and a path is none, as in `http://host:80/model@v2`.
_URL_PASSWORD = pattern(r"(://[^/\s:]{0,200}:)(?!\d{1,5}/)[^\s@]{0,1000}@(?:[^/\s]{0,1000}@)?")
_URL_USER = pattern(r"(://)[^/\s:@]{1,1000}@")
_URL_SIGNATURE = pattern(r"""([?&](?:sig|signature|key)=)[^\s"']+""", re.IGNORECASE)
_BEARER = pattern(r"""(\bbearer(?:[ \t]+|%20))(?!(?:tokens?|auth\w*|scheme|header)\b[ .,:])[^\s"']+""", re.IGNORECASE)
_PLACES_OF_SECRETS = (
    # Each has a word that the text must hold. Group 1 is what stays, and group 2 the secret.
    (
        "-u",
        pattern(r"""((?<![\w-])(?:-u|--user|--proxy-user)["']?,?[ =]?["']?[\w.@-]*:)(?!//|\d+\b)([^\s"']+)""", re.I),
    ),
    ("password", pattern(r"""((?:login|machine) \S+(?:\s|\\n)+password\s+)(?!\{)([^\s"'\\]+)""")),
    ("auth(", pattern(r"""(Auth\([^,()\n]{1,80}, ?b?["'])([^"'\n]+)""")),
    ("-p", pattern(r"""((?<![\w-])-p["']?,?[ =]?["']?)([^\s"']{8,})""")),
    ("header value", pattern(r"""(header value:? b?["'])(?:(?:Bearer|Basic|[Tt]oken) )?((?:[^"'\n\\])+)""")),
)
_FIRST_WORD = pattern(r"""[bruf]?["']?([^\s"',;)\]}\\]*)""")
_LITERAL = pattern(r"""(["'])((?:(?!\1)[^\\\n])*)\1""")
# After a colon, these begin a sentence that says what went wrong, as in `Could not load credentials: no such profile`.
_REASON = pattern(
    r"(?:no|not|none|the|an?|this|unable|cannot|can't|could|couldn't|failed|invalid|missing|expired|unknown|expected|empty"
    r"|file|profile|permission|access|connection|request|timed|too|you|please|\[errno|\w+error:?) [\w'\"]",
    re.IGNORECASE,
)
# Code that fetches a secret holds none.
_FETCHING_CODE = pattern(r"""(?:[\w.]+[(\[](?:[\w., =()\[\]]|["'][A-Z_]+["'])*[)\]][\w.()]*)(?:\n|\Z|  #)""")


def hide_named(text: str, names: SecretNames, found: list[str]) -> str:
    """The text without the values that a name, or their place in a URL or a header, marks as secrets.

    Those whose extent is clear are added to `found`.
    """
    lowered = text.lower()
    if "@" in text and "://" in text:
        text = _hide_url_passwords(text)
    if "?" in text:
        text = _URL_SIGNATURE.sub(rf"\1{HIDDEN}", text)
    if "bearer" in lowered:
        found += filter(looks_random, (match[0][match.end(1) - match.start() :] for match in _BEARER.finditer(text)))
        text = _BEARER.sub(rf"\1{HIDDEN}", text)
    for word, place in _PLACES_OF_SECRETS:
        if word in lowered:
            text = place.sub(partial(_hide_in_place, word, found), text)
    for hint in names.hints:
        if hint in lowered:
            return _hide_after_names(text, names, found)
    return text


def _hide_in_place(word: str, found: list[str], match: re.Match[str]) -> str:
    is_random = looks_random(match[2])
    if word == "-p" and not is_random:
        return match[0]  # That flag is a password's only in some commands.
    if word != "header value" or is_random:
        found.append(match[2])
    return match[1] + HIDDEN


def _hide_url_passwords(text: str) -> str:
    return _URL_USER.sub(rf"\1{HIDDEN}@", _URL_PASSWORD.sub(rf"\1{HIDDEN}@", text))


def _hide_after_names(text: str, names: SecretNames, found: list[str]) -> str:
    parts = []
    copied_up_to = 0
    for named in _NAMED.finditer(text):
        if named.start() < copied_up_to:
            continue  # It is inside a hidden value.
        if _introduces_secret(named, names):
            end = _end_of_value(named)
        elif (word := _word_after_doubtful_name(named, names)) is not None:
            end = word.end() + (text[word.end() : word.end() + 1] in ("'", '"'))
        else:
            continue
        if end > named.end():
            parts += [text[copied_up_to : named.end()], HIDDEN]
            copied_up_to = end
            if not names.is_about_a_secret(named["name"]):
                found += _secrets_among(text[named.end() : end], is_certain=names.is_beyond_doubt(named["name"]))
    return "".join(parts) + text[copied_up_to:]


def _word_after_doubtful_name(named: re.Match[str], names: SecretNames) -> re.Match[str] | None:
    """The value of a name such as `key`, if that looks like a secret."""
    name = named["name"]
    if not (named["sign"] or name.startswith("-")) or not names.may_be_secret(name) or names.is_secret(name):
        return None
    word = _FIRST_WORD.match(named.string, named.end())
    is_code = word is not None and any(bracket in word[1] for bracket in "([{<")
    return word if word and not is_code and names.hides(name, word[1]) else None


def _secrets_among(hidden: str, *, is_certain: bool) -> list[str]:
    """What has been hidden may be an expression, or the rest of a line. This picks the secrets themselves."""
    if is_certain and (literal := _LITERAL.fullmatch(hidden)) and "{" not in hidden:
        return [literal[2]]
    first_word = _FIRST_WORD.match(hidden)
    candidates = [text for _, text in _LITERAL.findall(hidden)] + [first_word[1] if first_word else ""]
    return [each for each in candidates if looks_random(each) and not any(bracket in each for bracket in "([{")]


def _introduces_secret(named: re.Match[str], names: SecretNames) -> bool:
    text = named.string
    before = text[max(named.start() - _MAX_LOOK_BACK_LENGTH, 0) : named.start()]
    is_flag = named["name"].startswith("-") and named["sign"] != ":"
    is_pair = bool(named["comma"] and _OPENING_OF_PAIR.search(before))
    is_tag = bool(named["tag"] and before.endswith("<"))
    if not (named["sign"] or is_flag or is_pair or is_tag):
        return False  # Otherwise the rest of every sentence with "password" in it would be hidden.
    if _ALREADY_HIDDEN.match(text, named.end()) or _SWITCH.match(text, named.end()):
        return False
    word = _FIRST_WORD.match(text, named.end())
    if word and word[1] and names.is_secret(named["name"]) and not names.hides(named["name"], word[1]):
        return False  # It is the secret's path or label.
    if is_flag:
        return names.is_secret(named["name"]) and not _NEXT_FLAG.match(text, named.end())

    earlier, previous = match.groups("") if (match := _WORDS_BEFORE.search(before)) else ("", "")
    name = named["name"]
    if name.lower() in ("key", "keys", "token"):
        name = f"{previous} {name}".lstrip()  # As in "API key" and "next token".
    elif named["sign"] == ":" and name.lower() in _PARTICIPLES:
        name = f"{earlier} {previous}"  # As in "API key provided".
    if not names.is_secret(name):
        return False
    if named["sign"] == ":" and previous and _REASON.match(text, named.end()):
        return False
    if text[named.end() - 2 : named.end()] == "= " and _FETCHING_CODE.match(text, named.end()):
        return False
    if names.is_beyond_doubt(name) or is_tag:
        return True
    is_converters_word = previous.lower() in _WORDS_OF_CONVERTERS and named["sign"] == ":"
    return not (is_pair or is_converters_word) and _could_be_credential(named)


def _could_be_credential(named: re.Match[str]) -> bool:
    """For the value behind a name that a model could have too."""
    text = named.string
    start = named.end()
    if text.startswith("\n", start):
        return _begins_line(named)
    if _LITERAL_LIKE_A_KEY.search(text, start, min(_end_of_line(text, start), start + _MAX_EXPRESSION_LENGTH)):
        return True
    is_sentence = text[start - 1] == " " and _BEGINNING_OF_SENTENCE.match(text, start)
    is_passed_on = text.startswith((f"{named['name']},", f"{named['name']})"), start)  # As in `f(token=token)`.
    return not (is_sentence or is_passed_on or _ORDINARY_VALUE.match(text, start))


def _end_of_value(named: re.Match[str]) -> int:
    """Where the block that a quote, a bracket or an indentation marks ends, or else the line."""
    text = named.string
    start = named.end()
    if quoted := _QUOTED.match(text, start):
        return quoted.end()
    is_key_of_mapping = text[named.end("name") : named.end("name") + 1] in ("'", '"') and named["sign"] == ":"
    if is_key_of_mapping and (literal := _LITERAL_IN_MAPPING.match(text, start)):
        return literal.end()
    is_in_query = (
        text[named.start() - 1 : named.start()] in ("?", "&") and "?" in text[max(start - _MAX_URL_LENGTH, 0) : start]
    )
    if is_in_query and (rest := _REST_OF_URL.match(text, start)):
        return rest.end()
    if text.startswith(("[", "{"), start):
        end = _end_of_brackets(text, start)
        if text[end : end + 1] in ("", ",", ")", "]", "}"):
            return end
        return _end_of_line(text, end)

    end = _end_of_line(text, start)
    goes_on = text[start:end].strip() in ("", "|", "|-", "|+", ">", ">-", ">+")
    if not goes_on and not _begins_line(named) and text[end - 1 : end] != "\\":
        return end
    depth = _depth_of(text[text.rfind("\n", 0, named.start()) + 1 : start])
    while end < len(text):
        line_end = _end_of_line(text, end + 1)
        line = text[end + 1 : line_end]
        is_item = line.lstrip().startswith("- ") and not text[start : _end_of_line(text, start)].strip()
        is_part = goes_on or text[end - 1] == "\\" or _depth_of(line) > depth or is_item or not line.strip()
        if not is_part or line.lstrip().startswith('File "'):  # The next frame of a stack trace is never part of it.
            break
        goes_on = goes_on and not line.strip()
        end = line_end
    return len(text[:end].rstrip("\n"))


def _begins_line(named: re.Match[str]) -> bool:
    line_start = named.string.rfind("\n", 0, named.start()) + 1
    return _INDENTATION.fullmatch(named.string, line_start, named.start()) is not None


def _depth_of(line: str) -> int:
    return len(line) - len(line.lstrip(" \t-"))


def _end_of_line(text: str, start: int) -> int:
    end = text.find("\n", start)
    return len(text) if end < 0 else end


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for bracket in _BRACKETS.finditer(text, start):
        depth += 1 if bracket[0] in "[{" else -1
        if depth == 0:
            return bracket.end()
    return len(text)
