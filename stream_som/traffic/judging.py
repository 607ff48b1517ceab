"""The kernels that turn what is known of a line into a reason to skip it, or into an event."""

from typing import Any, NamedTuple

from stream_som._native.arrays import Array
from stream_som._native.column import Texts
from stream_som._native.jit import inlined, kernel
from stream_som._native.scan import SLASH, digest, find, mix, peek, widened
from stream_som.logs.requests import (
    ABSENT,
    AGENT,
    CATEGORY,
    EVENT_NAME,
    LAST_TIME,
    NO_STATUS,
    PATH,
    QUERY,
    TITLE,
    USER,
    VISITOR,
    Content,
    Fetch,
    Skip,
)
from stream_som.traffic.views import NO_NETWORK, Cause, IdKind, Kind

LABEL_FIELDS = (CATEGORY, TITLE, EVENT_NAME)

_A, _Z = b"AZ"
_AMPERSAND, _EQUALS = b"&="
_DATA_KEYS = tuple(int.from_bytes(key) for key in (b"_rsc", b"_data"))  # Next.js and Remix
_NOT_ALLOWED = (401, 403, 407)
_TOO_MANY_REQUESTS = 429


class Lines(NamedTuple):
    """A batch of requests, and the reason to skip each so far."""

    text: Array
    spans: Array
    facts: Array
    skip: Array


class Known(NamedTuple):
    """What a `Memo` knows, and its entry for each row."""

    facts: Array
    entries: Array


class Policy(NamedTuple):
    page_statuses: Array  # whether each status is a page's; the last stands for "-"
    use_logins: bool
    use_pseudonyms: bool
    heed_signals: bool
    need_consent: bool


@inlined
def _filled(fields: Array, field: int) -> bool:
    return bool(fields[field, 1] > fields[field, 0])


@inlined
def own_field(fields: Array, use_logins: bool) -> int:
    """The field that holds the site's own id for a line, if it has one."""
    return USER if use_logins and _filled(fields, USER) else VISITOR


@kernel
def describe_pages(pages: Texts, urls: Array) -> None:
    """Fill in the `folder` and `has_capitals` of each URL, from its page."""
    for row in range(len(urls)):
        end, folder, depth, has_capitals = pages.ends[row], 0, 0, False
        for at in range(find(pages.data, SLASH, pages.starts[row], end), end):
            byte = peek(pages.data, at, end)
            depth += byte == SLASH
            has_capitals = has_capitals or _A <= byte <= _Z
            if depth == 1:
                folder = mix(folder, byte | 32)
        urls[row].folder, urls[row].has_capitals = mix(folder, depth) & 0xFFFFFFFF, has_capitals


@kernel
def drop_unfit_fields(spans: Array, facts: Array) -> None:
    """Blank a path that is too long, and the name that was typed into a failed login."""
    for line in range(len(facts)):
        if facts[line].oversized:
            spans[line, PATH, 0] = spans[line, PATH, 1] = ABSENT
        if facts[line].status in _NOT_ALLOWED:
            spans[line, USER, 1] = spans[line, USER, 0]


@inlined
def _url_skip(url: Any, request: Any) -> int:
    """The reason that a URL gives. What the response held knows better than its name."""
    is_page_event = request.fetch == Fetch.DOCUMENT.value and request.status == NO_STATUS
    if url.skip == Skip.ASSET.value and (request.content == Content.HTML.value or is_page_event):
        return Skip.NONE.value
    named_as_page = url.has_page_ending or url.is_data
    if not url.skip and request.content == Content.OTHER.value and not named_as_page:
        return Skip.ASSET.value
    return widened(url.skip)


@inlined
def _reason(url: Any, method: Any, request: Any, policy: Policy) -> int:
    if request.skip:
        return widened(request.skip)
    if request.oversized:
        return Skip.TOO_LONG.value
    if request.time > LAST_TIME:
        return Skip.FUTURE.value
    if url.skip == Skip.EXCLUDED.value:
        return Skip.EXCLUDED.value
    if not method.gets_page:
        return Skip.METHOD.value
    if not policy.page_statuses[request.status]:
        return Skip.STATUS.value
    reason = _url_skip(url, request)
    if not reason and request.fetch in (Fetch.SPECULATIVE.value, Fetch.EMBEDDED.value):
        return Skip.BACKGROUND.value
    return reason


@inlined
def _is_sound(request: Any) -> bool:
    understood = request.skip in (Skip.NONE.value, Skip.EVENT.value)
    return bool(understood and not request.oversized and request.time <= LAST_TIME)


@inlined
def _refuses(request: Any, policy: Policy) -> bool:
    objects = policy.heed_signals and request.objects
    return bool(objects or (policy.need_consent and not request.consents))


@inlined
def _is_miss(url: Any, request: Any) -> bool:
    """A page's own calls may fail, and a visitor may not be allowed in. Neither is a miss."""
    status = request.status
    asked = request.fetch in (Fetch.UNKNOWN.value, Fetch.DOCUMENT.value) and not url.is_data
    turned_away = status in _NOT_ALLOWED or status == _TOO_MANY_REQUESTS
    return bool(400 <= status < 500 and asked and not turned_away and not url.skip)


@kernel
def choose_rows(
    lines: Lines, urls: Known, methods: Known, policy: Policy, rows: Array, events: Array
) -> tuple[int, bool]:
    """Give each line its reason, and start an event for each that the engine may need.

    Fills `lines.skip`, `rows` and the time, kind and goals of `events`. Returns their count, and
    whether any of them has a label.
    """
    count, labelled = 0, False
    for line in range(len(lines.facts)):
        request, url = lines.facts[line], urls.facts[urls.entries[line]]
        method = methods.facts[methods.entries[line]]
        reason = lines.skip[line] = _reason(url, method, request, policy)
        if not _is_sound(request):
            continue
        is_event = request.skip == Skip.EVENT.value  # it may be a goal by its name
        acted = method.can_convert and request.fetch != Fetch.SPECULATIVE.value and not is_event
        goals = url.goals if acted and 0 <= request.status < 400 else 0
        if not reason:
            kind = Kind.VIEW.value
        elif goals or is_event:
            kind = Kind.GOAL.value
        elif url.is_probe and 400 <= request.status < 500:
            kind = Kind.PROBE.value
        elif _is_miss(url, request):
            kind = Kind.MISS.value
        elif method.can_convert and url.skip != Skip.ASSET.value and _refuses(request, policy):
            kind = Kind.REFUSAL.value
        else:
            continue
        event = events[count]
        rows[count], event.time, event.kind, event.goals = line, request.time, kind, goals
        count += 1
        for field in LABEL_FIELDS:
            labelled = labelled or _filled(lines.spans[line], field)
    return count, labelled


@kernel
def keep_people(
    lines: Lines, agents: Known, labels: Known, policy: Policy, rows: Array, events: Array
) -> int:
    """Close up the rows that are not a bot's, and apply labels and refusals to their events.

    `labels.entries` is closed up with them. Returns how many stay.
    """
    count = 0
    for at in range(len(rows)):
        line, event, label = rows[at], events[at], labels.facts[labels.entries[at]]
        fields, reason = lines.spans[line], widened(lines.skip[rows[at]])
        event.goals |= label.goals
        if label.is_excluded:
            reason = Skip.EXCLUDED.value
            event.kind = Kind.GOAL.value if event.kind == Kind.VIEW.value else event.kind
        wanted = event.kind != Kind.GOAL.value or event.goals != 0
        agent = agents.facts[agents.entries[at]]
        event.browser = agent.browser
        if agent.is_bot and fields[AGENT, 0] != ABSENT:
            reason, wanted = reason or Skip.BOT.value, False
        elif not (policy.use_pseudonyms or _filled(fields, own_field(fields, policy.use_logins))):
            reason, wanted = reason or Skip.OPTED_OUT.value, False
        elif _refuses(lines.facts[line], policy):
            reason, wanted = reason or Skip.OPTED_OUT.value, True
            event.kind, event.goals = Kind.REFUSAL.value, 0
        lines.skip[line] = reason
        if wanted:
            rows[count], events[count], labels.entries[count] = line, event, labels.entries[at]
            count += 1
    return count


@inlined
def _as_number(text: Array, start: int, end: int) -> int:
    """The first seven bytes of a range, as `int.from_bytes` reads them."""
    number = 0
    for at in range(start, min(end, start + 7)):
        number = number << 8 | widened(text[at])
    return number


@inlined
def _query_keys(text: Array, start: int, end: int) -> tuple[int, bool]:
    """A hash of a query's keys in any order, and whether one of them asks for a page's data."""
    keys, for_data = 0, False
    while start < end:
        stop = find(text, _AMPERSAND, start, end)
        equals = find(text, _EQUALS, start, stop)
        key = digest(text, start, equals, 0) & 0xFFFFFFFF
        keys += key if equals < stop else 1  # a key with no value is often a random number
        for_data = for_data or _as_number(text, start, equals) in _DATA_KEYS
        start = stop + 1
    return keys, for_data


@inlined
def _cause(url: Any, request: Any, for_data: bool) -> int:
    if request.fetch == Fetch.DOCUMENT.value:
        return Cause.CLICK.value
    scripted = request.fetch == Fetch.SCRIPTED.value or request.content == Content.DATA.value
    if scripted or for_data or url.is_data:
        return Cause.SCRIPT.value
    # A source with no status logs page views, and not requests.
    return Cause.CLICK.value if request.status == NO_STATUS else Cause.UNKNOWN.value


class Ids(NamedTuple):
    """For each row, the range of text that holds its best own id, and the cookie behind a login."""

    starts: Array
    ends: Array
    cookie_starts: Array
    cookie_ends: Array


@inlined
def _write_ids(fields: Array, use_logins: bool, ids: Ids, at: int) -> int:
    best = own_field(fields, use_logins)
    ids.starts[at], ids.ends[at] = fields[best, 0], fields[best, 1]
    ids.cookie_starts[at] = fields[VISITOR, 0]
    ids.cookie_ends[at] = fields[VISITOR, 1 if best == USER else 0]
    if not _filled(fields, best):
        return IdKind.PSEUDONYM.value
    return IdKind.LOGIN.value if best == USER else IdKind.COOKIE.value


@kernel
def finish_events(
    lines: Lines, urls: Known, clients: Known, policy: Policy, rows: Array, events: Array, ids: Ids
) -> tuple[int, int, int]:
    """Fill in `ids` and the rest of each event, and skip the views that name nobody.

    Returns how many rows have an id of their own, have no id at all, and are views.
    """
    with_own_id = nameless = views = 0
    for at in range(len(rows)):
        fields, event = lines.spans[rows[at]], events[at]
        # A server logs the name in a request that it refuses, whether or not it has checked it.
        checked = event.kind not in (Kind.MISS.value, Kind.PROBE.value)
        event.id_kind = _write_ids(fields, policy.use_logins and checked, ids, at)
        event.network = clients.facts[clients.entries[at]]
        has_own_id = event.id_kind != IdKind.PSEUDONYM.value
        with_own_id += has_own_id
        if not has_own_id and event.network == NO_NETWORK:
            nameless += 1
            lines.skip[rows[at]] = lines.skip[rows[at]] or Skip.NO_VISITOR.value
        elif event.kind == Kind.VIEW.value:
            views += 1
            url = urls.facts[urls.entries[rows[at]]]
            keys, for_data = _query_keys(lines.text, fields[QUERY, 0], fields[QUERY, 1])
            event.cause = _cause(url, lines.facts[rows[at]], for_data)
            event.has_capitals = url.has_capitals
            event.shape_key = mix(keys, widened(url.folder)) & 0xFFFFFFFF
    return with_own_id, nameless, views


@kernel
def count_skipped(skip: Array, counts: Array) -> None:
    """Count lines by reason. Those with none are left for the engine, which has yet to judge."""
    for reason in skip:
        counts[reason] += reason != Skip.NONE.value
