"""Masks the parts of paths and titles that may name a person or open their account."""

import hashlib
import re

from stream_som.traffic.urls import rows_with

MASK = "_"
MAX_LABEL_CHARACTERS = 200

_DIGEST_BYTES = 5

# Each look-behind lets a match start only where a word does, which keeps a search linear.
_ADDRESSES = (
    r"(?<![\w.+-])[\w.+-]++@(?:[\w-]++\.)+[^\W\d_]{2,}",  # e-mail
    r"(?<!\d)(?<!\d\.)\d{1,3}(?:\.\d{1,3}){3}(?!\d)",  # IPv4
    r"(?<![\w:])(?=[\da-f:]*(?:::|(?::[\da-f]{1,4}){7}))[\da-f:]{3,39}(?![\w:])",  # IPv6
    r"(?<![\w-])eyJ[\w-]{8,}+\.[\w.-]*",  # JSON Web Token
)
_ADDRESS = re.compile("|".join(_ADDRESSES), re.IGNORECASE)
_QUERY = re.compile(r"\?[^\s?=]++=\S*")

_SECRET_WORDS = (
    "reset|password|token|verify|verification|confirm|confirmation|activate|activation|unsubscribe"
    "|optout|invite|invitation|magiclink|auth|oauth|login|signin|recover|otp|sso"
)
_SECRET_FOLDER = re.compile(
    rf"(?:[a-z]+[-_]|user|email|account)?(?:{_SECRET_WORDS})s?"
    r"(?:[-_][a-z]+|password|email|account|token)?|magic[-_]link",
    re.IGNORECASE,
)
"""A folder whose links are made for one person."""
_CONTENT_FOLDER = re.compile(
    r"(?:p|dp|product|item|article|post|story|stories|news|blog|video|watch|listing|recipe|wiki"
    r"|course|episode|event|job|book|category|categories|collection|tag|topic)s?",
    re.IGNORECASE,
)
"""A folder in which a random-looking part is the id of a public page."""
_MAX_FOLDER_CHARACTERS = 40

_WORD = r"(?:[^\W\d_][a-z]{0,15}\d?|\d{1,3})"
_PLAIN_WORDS = re.compile(rf"{_WORD}(?:[-_.]{_WORD}){{0,9}}")
_UUID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_LONG_RUN = re.compile(rf"(?i:{_UUID})|[A-Za-z\d]{{16,}}|[\w-]{{20,}}", re.ASCII)
_CHARACTER_CLASSES = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|\d+")
_WORD_BREAKS = re.compile(r"[-_]")

_WORTH_A_LOOK = re.compile(
    r"[@:]|[0-9]\.[0-9]|[A-Za-z0-9]{16}|-[0-9A-Fa-f]{4}-[0-9A-Fa-f]{4}-|[a-z0-9][A-Z]|[0-9][a-z]+[0-9]"
    rf"|(?i:{_SECRET_WORDS}|magic)"
)
"""Few paths match this, and the others need no further work."""


class Masker:
    """Masks paths. The key makes the digests that stand in for ids that may be secrets."""

    def __init__(self, secret: bytes) -> None:
        self._key = hashlib.sha256(b"stream-som page ids\n" + secret).digest()

    def paths(self, paths: list[str]) -> list[str]:
        masked = paths.copy()
        for row in rows_with(_WORTH_A_LOOK, paths):
            masked[row] = self.path(paths[row])
        return masked

    def path(self, path: str) -> str:
        """
        >>> mask = Masker(b"key").path
        >>> mask("/unsubscribe/jane@example.com"), mask("/password/reset/Zk81xq/edit")
        ('/unsubscribe/_', '/password/reset/_/edit')
        >>> mask("/d/9f86d081884c7d659a2feaa0"), mask("/product/9f86d081884c7d659a2feaa0")
        ('/d/_9e5e63e4ac', '/product/9f86d081884c7d659a2feaa0')
        """
        parts, personal, public = [], False, False
        for part in path.split("/"):
            parts.append(self._part(part, personal=personal, public=public))
            if len(part) <= _MAX_FOLDER_CHARACTERS:
                personal = personal or bool(_SECRET_FOLDER.fullmatch(part))
                public = public or bool(_CONTENT_FOLDER.fullmatch(part))
        return "/".join(parts)

    def query_value(self, key: str, value: str) -> str:
        """A value is masked as it would be in a folder named after its key."""
        value = masked_label(value.replace("/", " "))
        return self.path(f"{key}/{value}").rpartition("/")[2]

    def _part(self, part: str, *, personal: bool, public: bool) -> str:
        if _ADDRESS.search(part) or (personal and not _PLAIN_WORDS.fullmatch(part)):
            return MASK
        if public or not any(map(_is_random, _LONG_RUN.findall(part))):
            return part
        # It may be a secret link or a page's id. A digest hides it, yet tells pages apart.
        digest = hashlib.blake2b(part.encode(), key=self._key, digest_size=_DIGEST_BYTES)
        return MASK + digest.hexdigest()


def masked_label(text: str) -> str:
    """A title or category on one line, of bounded length, with nothing private in it.

    >>> masked_label("Mail to  jane@example.com from 203.0.113.9")
    'Mail to _ from _'
    """
    text = " ".join("".join(c if c.isprintable() else " " for c in text[:1000]).split())
    text = _ADDRESS.sub(MASK, _QUERY.sub("", text))
    text = _LONG_RUN.sub(lambda run: MASK if _is_random(run[0]) else run[0], text)
    return text[:MAX_LABEL_CHARACTERS]


def _is_random(run: str) -> bool:
    """Whether digits, capitals and small letters alternate more often than they do in words."""
    if re.fullmatch(_UUID, run, re.IGNORECASE):
        return True
    words = _WORD_BREAKS.split(run)
    changes = sum(max(len(_CHARACTER_CLASSES.findall(word)) - 1, 0) for word in words)
    longest = max(words, key=len)
    return changes * 4 >= len(run) or (
        len(words) > 1 and len(longest) >= 16 and _is_random(longest)
    )
