from pathlib import Path

import pytest

from devtools import web_servers
from devtools.web_servers import FIREFOX, QUOTING, SERVERS
from tests.support import parsed
from tests.traffic.test_identity import recipe

PAGE_VIEWS = [
    (recipe("127.0.0.2", FIREFOX), "/"),
    (recipe("127.0.0.2", FIREFOX), "/news/a.html"),
    (recipe("127.0.0.3", FIREFOX), "/news/a.html"),
    (recipe("127.0.0.2", FIREFOX), "/caf%C3%A9.html"),
    (recipe("127.0.0.5", QUOTING), "//sport/b.html"),
]


def assert_reads_as_visited(log, settings=None):
    rows = parsed(log.read_bytes().splitlines(), settings)
    assert [(row["visitor"], row["path"]) for row in rows if not row["skipped"]] == PAGE_VIEWS
    assert [row["skipped"] for row in rows if row["skipped"]] == [
        "asset",
        "repeat",
        "method",
        "status",
        "bot",
        "bot",
    ]


@pytest.mark.parametrize("server", SERVERS)
def test_recorded_logs(server):
    assert_reads_as_visited(Path(__file__).parent / "fixtures" / f"{server}.log")


@pytest.mark.parametrize("server", SERVERS)
def test_the_installed_server(server, need, tmp_path):
    need(SERVERS[server][0].split()[0])
    web_servers.record(server, tmp_path / "access.log")
    assert_reads_as_visited(tmp_path / "access.log")


@pytest.mark.parametrize(
    ("server", "directive"),
    [
        (
            "nginx",
            """log_format own escape=json '{"at":$msec,"from":"$remote_addr:$remote_port",'
            '"uri":"$uri","url":"$host$request_uri","how":"$request_method","rc":$status,'
            '"sent":{"browser":"$http_user_agent"}}';""",
        ),
        (
            "apache",
            r'LogFormat "%{c}a %a %{%a, %d %b %Y %r}t.%{msec_frac}t %{%z}t \"%r\" %s %>s'
            r' %{User-Agent}i %D" own',
        ),
        ("haproxy", "option httplog clf"),
    ],
)
def test_another_format_of_the_installed_server(server, directive, need, tmp_path):
    need(SERVERS[server][0].split()[0])
    web_servers.record(server, tmp_path / "access.log", directive)
    pasted = "" if server == "haproxy" else directive
    assert_reads_as_visited(tmp_path / "access.log", {"logs.format": pasted})
