import json

import pytest
from apachelogs import COMBINED, LogParser

from stream_som import Segmenter, UserError
from tests.logs.samples import ENVELOPES, FORMATS, HEADERS, WITHOUT_AGENT, Visit
from tests.support import BROWSER, START, line, parsed, real_data, site_lines, skips

EXPECTED = {
    "time": "2026-03-01T09:30:12Z",
    "client": "203.0.113.9",
    "path": "/news/a.html",
    "agent": BROWSER,
    "skipped": None,
}


def essentials(row):
    return {key: row[key] for key in EXPECTED}


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_bare_and_in_each_envelope(name):
    text = FORMATS[name](Visit())
    lines = [text, *(wrap(text) for wrap in ENVELOPES.values())]
    lines.append(ENVELOPES["filebeat"](ENVELOPES["docker"](ENVELOPES["rfc 3164"](text))))
    rows = parsed(lines, {"logs.format": HEADERS.get(name, ""), "pages.repeat_minutes": 0})
    expected = {**EXPECTED, "agent": None} if name in WITHOUT_AGENT else EXPECTED
    assert [essentials(row) for row in rows] == [expected] * len(lines)


def test_every_format_names_the_same_visitor():
    names = set(FORMATS) - WITHOUT_AGENT
    rows = [parsed([HEADERS.get(name, ""), FORMATS[name](Visit())])[1] for name in names]
    assert len({row["visitor"] for row in rows}) == 1


def test_traefik_without_headers_has_no_agent_to_judge():
    assert skips([line(agent="-") + ' 17 "web@docker" "http://10.1.0.5:80" 2ms']) == [None]
    assert skips([line(agent="-") + " 12ms"]) == ["bot"]


@pytest.mark.parametrize(
    ("rest", "agent"),
    [
        (f"{BROWSER}", BROWSER),
        (f'812 "-" "{BROWSER}" 3', BROWSER),
        ('rt=0.1 ua="curl/8.5.0"', "curl/8.5.0"),
        ("HTTP/1.1 TLSv1.3/AES128 web/1", None),
    ],
)
def test_an_agent_is_found_after_a_common_line(rest, agent):
    assert parsed([f"{FORMATS['common'](Visit())} {rest}"])[0]["agent"] == agent


@pytest.mark.parametrize(
    ("target", "host", "path"),
    [
        ("example.com/a/b?c", "example.com", "/a/b"),
        ("203.0.113.80:8080/a", "203.0.113.80:8080", "/a"),
        ("v1.2/a", None, "v1.2/a"),
        ("a.html?to=b.com/c", None, "a.html"),
    ],
)
def test_a_host_before_the_path(target, host, path):
    (row,) = parsed([json.dumps({"user_id": 1, "url": target, "timestamp": START})])
    assert (row["host"], row["path"]) == (host, path)


@pytest.mark.parametrize("name", ["haproxy", "elb", "alb"])
def test_a_port_after_ipv6_with_no_brackets(name):
    text = FORMATS[name](Visit("2001:db8::9")).replace(":53332", ":4123")
    assert parsed([text])[0]["client"] == "2001:db8::9"


@pytest.mark.parametrize(
    ("captured", "client"), [("203.0.113.9", "203.0.113.9"), ("192.0.2.1:80", "10.0.0.7")]
)
def test_haproxy_may_capture_the_forwarded_list(captured, client):
    text = FORMATS["haproxy"](Visit("10.0.0.7")).replace("example.com", captured)
    assert parsed([text])[0]["client"] == client


def test_a_w3c_header_may_change_within_a_file():
    lines = [
        text for name in HEADERS for text in (HEADERS[name], FORMATS[name](Visit(path=f"/{name}")))
    ]
    assert [row["path"] for row in parsed(lines)] == [None, "/iis", None, "/cloudfront"]


@pytest.mark.parametrize("wrap", ENVELOPES.values(), ids=ENVELOPES)
def test_an_envelope_is_never_itself_a_request(wrap):
    assert skips([wrap("worker process 29 exited")]) == ["unreadable"]


@pytest.mark.parametrize(
    ("pasted", "text"),
    [
        (
            "log_format timed '$time_iso8601|$remote_addr|'\n"
            "   '$request|$status|$http_user_agent';",
            f"2026-03-01T10:30:12+01:00|203.0.113.9|GET /news/a.html HTTP/2.0|200|{BROWSER}",
        ),
        (
            'log_format a "$msec $remote_addr "  # it\'s the client\n'
            " '$scheme://$host$request_uri $http_user_agent';",
            f"{START} 203.0.113.9 https://example.com/news/a.html?x {BROWSER}",
        ),
        (
            'CustomLog "/var/log/a.log" "%{sec}t %a %U %{User-Agent}i"',
            f"{START} 203.0.113.9 /news/a.html {BROWSER}",
        ),
        (
            '$msec "$http_user_agent" $remote_addr $request_method $uri$is_args$args $status',
            f'{START}.123 "{BROWSER}" 203.0.113.9 GET /news/a.html?x=1 200',
        ),
        (
            r'LogFormat "%D %{%Y-%m-%d %H:%M:%S}t %a \"%{User-agent}i\" \"%m %U%q %H\" %>s" mine',
            f'53 2026-03-01 09:30:12 203.0.113.9 "{BROWSER}" "GET /news/a.html?x=1 HTTP/1.1" 200',
        ),
        (
            r'"%t\t%h\t%r\t%>s\t%{User-Agent}i"',
            f"[01/Mar/2026:09:30:12 +0000]\t203.0.113.9\tGET /news/a.html HTTP/1.1\t200\t{BROWSER}",
        ),
        (
            "log_format j escape=json"
            """ '{"t":"$msec","a":"$remote_addr","u":"$uri","b":"$http_user_agent"}';""",
            json.dumps({"t": str(START), "a": "203.0.113.9", "u": "/news/a.html", "b": BROWSER}),
        ),
    ],
)
def test_a_pasted_format(pasted, text):
    assert skips([text]) == ["unreadable"]
    assert essentials(parsed([text], {"logs.format": pasted})[0]) == EXPECTED


REQUEST = '"GET /news/a.html HTTP/1.1"'
CLF = "[01/Mar/2026:09:30:12 +0000]"


@pytest.mark.parametrize(
    ("pasted", "text"),
    [
        (
            '$msec $remote_addr $uri $request_uri "$http_user_agent"',
            f'{START} 203.0.113.9 /index.php /news/a.html?x "{BROWSER}"',
        ),
        (
            '$remote_addr $proxy_protocol_addr $msec $uri "$http_user_agent"',
            f'192.0.2.1 203.0.113.9 {START} /news/a.html "{BROWSER}"',
        ),
        (
            '$remote_addr $proxy_protocol_addr $msec $uri "$http_user_agent"',
            f'203.0.113.9 - {START} /news/a.html "{BROWSER}"',
        ),
        (
            "$msec $upstream_addr $remote_addr:$remote_port $host:$server_port$request_uri"
            " $http_user_agent $request_time $http_x_forwarded_for",
            f"{START} 10.1.0.5:80, 10.1.0.6:80 10.0.0.1:4123 localhost:80/news/a.html {BROWSER}"
            " 0.1 203.0.113.9, 10.0.0.2",
        ),
        (
            '$msec $remote_addr $remote_user $uri "$http_user_agent" $http_x_forwarded_for',
            f'{START} 203.0.113.9  /news/a.html "{BROWSER}" ',
        ),
        (
            '%{c}a %a %t "%r" %s %>s %^FB "%{User-Agent}i"',
            f'192.0.2.1 203.0.113.9 {CLF} {REQUEST} 404 200 812 "{BROWSER}"',
        ),
        (
            '%h [%{%d/%b/%Y %T}t.%{msec_frac}t %{%z}t] "%r" "%{User-Agent}i"',
            f'203.0.113.9 [01/Mar/2026 10:30:12.123 +0100] {REQUEST} "{BROWSER}"',
        ),
        (
            '%h %{%a %b %e %I:%M:%S %p %Y %Z}t "%r" "%{User-Agent}i"',
            f'203.0.113.9 Sun Mar  1 09:30:12 AM 2026 GMT {REQUEST} "{BROWSER}"',
        ),
        (
            "%{%Y%m%d%H%M%S%z}t|%h|%U|%{User-Agent}i",
            f"20260301043012-0500|203.0.113.9|/news/a.html|{BROWSER}",
        ),
        (
            '%{%F}t %h %{%T}t "%r" "%{User-Agent}i"',
            f'2026-03-01 203.0.113.9 09:30:12 {REQUEST} "{BROWSER}"',
        ),
        (
            '[%START_TIME%] %DOWNSTREAM_REMOTE_ADDRESS% "%REQ(:METHOD)%'
            ' %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%"'
            ' %RESPONSE_CODE% "%REQ(USER-AGENT)%"\\n',
            f'[2026-03-01T09:30:12.123Z] 203.0.113.9:4123 {REQUEST} 200 "{BROWSER}"',
        ),
        (
            r"""{"t": "%{strftime(\{"%Y-%m-%dT%H:%M:%S%z"\}, time.start)}V", "a": "%{client.ip}V",
            "u": "%{json.escape(req.url)}V", "b": "%{json.escape(req.http.User-Agent)}V"}""",
            json.dumps({"t": CLF[1:-1], "a": "203.0.113.9", "u": "/news/a.html", "b": BROWSER}),
        ),
        (
            '{"t":"%t","a":"%a","r":"%m %U%q %H","s":%>s,"h":{"b":"%{User-Agent}i"}}',
            json.dumps({"t": CLF, "a": "203.0.113.9", "r": REQUEST[1:-1], "h": {"b": BROWSER}}),
        ),
        (
            '{"t":$msec,"a":"$remote_addr","uri":"$uri","u":"$host$request_uri",'
            '"b":"$http_user_agent"}',
            json.dumps(
                {"t": START, "a": "203.0.113.9", "uri": "/", "u": "_/news/a.html", "b": BROWSER}
            ),
        ),
    ],
)
def test_a_pasted_format_means_what_its_manual_says(pasted, text):
    assert essentials(parsed([text], {"logs.format": pasted})[0]) == EXPECTED


def test_a_format_with_no_time_is_refused():
    with pytest.raises(UserError, match=r"logs\.format has no \$time_local"):
        Segmenter({"logs.format": "$remote_addr $request"})


def test_a_field_mapping():
    text = json.dumps(
        {"at": {"s": START}, "who": "203.0.113.9", "doc": "/news/a.html", "ua": BROWSER}
    )
    fields = {"time": "at.s", "client": "who", "path": "doc", "agent": "ua"}
    assert essentials(parsed([text], {"logs.fields": fields})[0]) == EXPECTED


def test_a_status_that_a_dataframe_has_exported():
    events = [{"user_id": 1, "page": "/a", "timestamp": START, "status": s} for s in (200.0, 404.0)]
    assert [row["status"] for row in parsed(map(json.dumps, events))] == [200, 404]


def test_a_plain_event():
    (row,) = parsed(
        [json.dumps({"user_id": 42, "page": "sports", "timestamp": "2026-03-01 09:30:12"})]
    )
    assert (row["visitor"], row["time"], row["skipped"]) == ("42", EXPECTED["time"], None)


@pytest.mark.parametrize(
    "stamp",
    [
        "01/Mar/2026:13:00:12 +0330", "28/Feb/2026:23:00:12 -1030", "2026-03-01T15:15:12+05:45",
        "2026-03-01 09:30:12,999", "2026-03-01 09:30:12 UTC", "2026-03-01T04:30:12.5-05",
        START, START + 0.9, START * 10**3, START * 10**6, START * 10**9, "1.772357412e+09",
    ],
)  # fmt: skip
def test_times(stamp):
    (row,) = parsed([json.dumps({"user_id": "u", "page": "/", "timestamp": stamp})])
    assert row["time"] == EXPECTED["time"]


@pytest.mark.parametrize(
    "stamp",
    [
        "2026-02-29T00:00:00Z",
        "2026-03-01T24:00:00Z",
        "2026-03-01 09:30:12 CET",
        "01/03/2026",
        12,
        "",
    ],
)
def test_a_time_that_is_wrong_or_ambiguous_is_unreadable(stamp):
    assert skips([json.dumps({"user_id": "u", "page": "/", "timestamp": stamp})]) == ["unreadable"]


def test_a_zone_applies_only_to_times_without_one():
    rows = parsed([FORMATS["haproxy"](Visit()), line()], {"logs.timezone": "Europe/Paris"})
    assert [row["time"] for row in rows] == ["2026-03-01T08:30:12Z", EXPECTED["time"]]


def test_w3c_and_snowplow_times_are_utc_unless_they_say_local():
    texts = [FORMATS[name](Visit()) for name in ("snowplow tsv", "cloudfront json", "iis")]
    local = HEADERS["iis"].replace("date time", "date-local time-local")
    rows = parsed([HEADERS["iis"], *texts, local, texts[-1]], {"logs.timezone": "Europe/Paris"})
    assert [row["time"][11:16] for row in rows if row["time"]] == ["09:30"] * 3 + ["08:30"]


@pytest.mark.parametrize(
    ("local", "utc"),
    [
        ("2026-03-29 02:30:00", "2026-03-29T01:30:00Z"),
        ("2026-10-25 02:30:00", "2026-10-25T00:30:00Z"),
    ],
)
def test_a_time_that_the_clocks_skip_or_repeat_has_one_answer(local, utc):
    text = json.dumps({"user_id": "u", "page": "/", "timestamp": local})
    for before in ([], [FORMATS["haproxy"](Visit())]):
        assert parsed([*before, text], {"logs.timezone": "Europe/Paris"})[-1]["time"] == utc


@pytest.mark.parametrize(
    ("request_line", "path", "skipped"),
    [
        ("", None, "bad_request"),
        ("-", None, "bad_request"),
        ("hello", None, "bad_request"),
        (r"\x16\x03\x01\x02\x00 \x01", None, "bad_request"),
        ("GET /a", "/a", None),
        ("GET /a b.html HTTP/1.0", "/a b.html", None),
        ("GET http://example.com/a?b HTTP/1.1", "/a", None),
        ("GET https://example.com HTTP/2", "/", None),
        ("GET example.com/a HTTP/1.1", "/a", None),
        ("GET //a//b HTTP/1.1", "//a//b", None),
        (r"GET /a\"b HTTP/1.1", '/a"b', None),
        (r"GET /a\x22b HTTP/1.1", '/a"b', None),
        ('GET /a" b HTTP/1.1', '/a" b', None),
        (r"GET /a\" 404 1 \"b HTTP/1.1", '/a" 404 1 "b', None),
        ("OPTIONS * HTTP/1.1", "*", "method"),
    ],
)
def test_odd_requests(request_line, path, skipped):
    (row,) = parsed([line().replace("GET /news HTTP/1.1", request_line)])
    assert (row["path"], row["skipped"], row["status"]) == (path, skipped, 200)


@pytest.mark.parametrize(
    ("written", "client"),
    [
        ("Proxy.Example.org", "proxy.example.org"),
        ("2001:DB8:0:0::1", "2001:db8::1"),
        ("[2001:db8::1]:443", "2001:db8::1"),
        ("2001:db8::1:54321", "2001:db8::1"),
        ("203.0.113.9:80", "203.0.113.9"),
        ("::ffff:203.0.113.9", "203.0.113.9"),
        ("fe80::1%eth0", "fe80::1"),
        ("198.51.100.1, 203.0.113.9, 10.0.0.1", "203.0.113.9"),
    ],
)
def test_odd_clients(written, client):
    assert parsed([line(client=written)])[0]["client"] == client


def test_escapes_inside_json():
    text = r'{"user_id":"\u00e9\ud83d\ude00","page":"\/caf\xC3\xA9","timestamp":1772357412}'
    (row,) = parsed([text])
    assert (row["visitor"], row["path"]) == ("é😀", "/café")


def test_lines_that_are_cut_or_overlong():
    lines = [
        line()[:-20],
        FORMATS["caddy"](Visit())[:-1],
        line("/" + "a" * 70_000),
        line("/" + "a" * 5000),
        line(user="u" * 300),
    ]
    assert skips(lines) == ["unreadable", "unreadable", "too_long", "too_long", "too_long"]


def test_apachelogs_reads_the_same():
    lines = site_lines(500, pages_only=True)
    for row, entry in zip(parsed(lines), LogParser(COMBINED).parse_lines(lines), strict=True):
        assert (row["client"], row["user"], row["path"], row["agent"], row["time"]) == (
            entry.remote_host,
            entry.remote_user,
            entry.request_line.split()[1],
            entry.headers_in["User-Agent"],
            entry.request_time.strftime("%Y-%m-%dT%H:%M:%SZ"),
        )


def test_filebeats_samples():
    """The same reading as Filebeat's, but for the differences listed here."""
    differences, compared = set(), 0
    for expected_file in real_data("formats").rglob("*-expected.json"):
        data = expected_file.with_name(
            expected_file.name.removesuffix("-expected.json")
        ).read_bytes()
        rows = [
            row for row in parsed(data.splitlines()) if row["skipped"] not in ("blank", "comment")
        ]
        for row, event in zip(rows, json.loads(expected_file.read_text()), strict=True):
            target = event.get("url.original") or event.get("url.path")
            theirs = {
                "time": event.get("@timestamp", "")[:19] and event["@timestamp"][:19] + "Z",
                "client": event.get("source.address"),
                "method": event.get("http.request.method"),
                "status": event.get("http.response.status_code"),
                "path": target and target.partition("?")[0],
                "agent": event.get("user_agent.original"),
            }
            compared += 1
            if row["skipped"] == "unreadable":
                differences.add(("unreadable", theirs["time"]))
            else:
                differences |= {
                    (v, row[k]) for k, v in theirs.items() if v not in (None, "", "-", row[k])
                }
    assert compared > 90
    assert differences == {
        ("199.96.1.1", "204.246.1.1"),  # anyone can write the left of a forwarded list
        ("2001:cdba:0000:0000:0000:0000:3257:9652", "2001:cdba::3257:9652"),
        ("2a03:0000:10ff:f00f:0000:0000:0:8000", "2a03:0:10ff:f00f::8000"),
        ("::1%0", "::1"),
        ("get", "GET"),  # as the line has it
        ("unreadable", "2018-12-31T12:52:33Z"),  # has 15 columns under a header of 22
    }
