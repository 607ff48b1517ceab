"""The fields that a format may fill, and the forms in which they are written."""

from enum import IntEnum

from stream_som.logs.requests import FIELDS

# These help to work out the fields and facts of `Requests`, and are not passed on.
_WORKING_FIELDS = (
    "request", "status", "date", "cookies", "message", "purpose", "destination", "content_type",
    "gpc", "dnt", "consent", "some_host", "shipper", "ident", "auth", "rest", "pairs", "type",
)  # fmt: skip
ALL_FIELDS = FIELDS + _WORKING_FIELDS
(
    REQUEST,  # as in `GET /page HTTP/1.1`
    STATUS,
    DATE,  # where the day is apart from the time
    COOKIES,
    MESSAGE,  # what an envelope holds
    PURPOSE,
    DESTINATION,
    CONTENT_TYPE,
    GPC,
    DNT,
    CONSENT,  # the value of the consent cookie
    SOME_HOST,  # the JSON key `host`, which may be the client, the site or the shipper's machine
    SHIPPER,  # any key that shows that a shipper wrote the record
    IDENT,
    AUTH,  # the login if there is also an `ident`, as in Logstash, and otherwise a credential
    REST,  # what follows the end of a template
    PAIRS,  # OpenTelemetry's list of keys and values, which stands for an object
    TYPE,  # of an event, if it has no name; but it may also be the type of a page or of a log
) = range(len(FIELDS), len(ALL_FIELDS))

NO_FIELD = -1
"""In a step or a key, for a value that is passed over."""


def field_number(name: str) -> int:
    return ALL_FIELDS.index(name) if name in ALL_FIELDS else NO_FIELD


class Form(IntEnum):
    """How a source writes a value, where the value alone does not show it."""

    PLAIN = 0
    WITH_PORT = 1  # an address always ends in a port, even IPv6 without brackets
    HOST_FIRST = 2  # a path has the host before it, with no scheme
    NO_SLASH = 3  # a path lacks its first slash
    W3C = 4  # a path is in a W3C log, whose times are in UTC
    UTC = 5  # a time with no zone is in UTC
    LOCAL = 6  # a time with no zone is in `logs.timezone`, even in a W3C log
