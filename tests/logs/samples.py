"""One request in every format, and every envelope. The benchmarks time these too."""

import json
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

from tests.support import BROWSER, START


class Visit(NamedTuple):
    client: str = "203.0.113.9"
    path: str = "/news/a.html"
    agent: str = BROWSER
    time: int = START

    def at(self, pattern):
        return datetime.fromtimestamp(self.time, UTC).strftime(pattern)

    @property
    def clf(self):
        return self.at("%d/%b/%Y:%H:%M:%S +0000")

    @property
    def iso(self):
        return self.at("%Y-%m-%dT%H:%M:%S.123456Z")

    @property
    def tail(self):
        return f'[{self.clf}] "GET {self.path}?q=1 HTTP/1.1" 200 512'

    @property
    def combined(self):
        return f'{self.client} - - {self.tail} "-" "{self.agent}"'


def compact(**fields):
    return json.dumps(fields, separators=(",", ":"))


HEADERS = {
    "iis": "#Fields: date time s-ip cs-method cs-uri-stem cs-uri-query s-port cs-username c-ip"
    " cs(User-Agent) cs(Referer) sc-status sc-substatus sc-win32-status time-taken",
    "cloudfront": "#Fields: date time x-edge-location sc-bytes c-ip cs-method cs(Host) cs-uri-stem"
    " sc-status cs(Referer) cs(User-Agent) cs-uri-query cs(Cookie) x-edge-result-type"
    " x-edge-request-id x-host-header cs-protocol cs-bytes time-taken x-forwarded-for",
}
WITHOUT_AGENT = {"common"}

FORMATS = {
    "combined": lambda v: v.combined,
    "common": lambda v: f"{v.client} - - {v.tail}",
    "trailing fields": lambda v: f'{v.combined} "-" rt=0.003 "MISS"',
    "virtual host": lambda v: f"www.example.com:443 {v.combined}",
    "ingress-nginx": lambda v: (
        f"{v.combined} 450 0.001 [web-8080] [] 10.1.0.5:8080 59 0.000 200 da29abf3"
    ),
    "traefik": lambda v: f'{v.combined} 17 "web@docker" "http://10.1.0.5:80" 2ms',
    "haproxy": lambda v: (
        f"{v.client}:53332 [{v.at('%d/%b/%Y:%H:%M:%S')}.143] www~ app/s1 0/0/7/14/21 200 512"
        f' - - ---- 2/1/0/0/0 0/0 {{example.com|{v.agent}}} "GET {v.path}?q=1 HTTP/1.1"'
    ),
    "iis": lambda v: (
        f"{v.at('%Y-%m-%d %H:%M:%S')} 10.0.0.1 GET {v.path} q=1 443 - {v.client}"
        f" {v.agent.replace(' ', '+')} - 200 0 0 15"
    ),
    "cloudfront": lambda v: (
        f"{v.at('%Y-%m-%d %H:%M:%S')} LAX1 392 {v.client} GET d1.cloudfront.net {v.path} 200 -"
        f" {quote(v.agent, safe='/();:,')}"
        " q=1 - Hit SOX4xwn4XV6Q== example.com https 23 0.001 -".replace(" ", "\t")
    ),
    "elb": lambda v: (
        f"{v.iso} web {v.client}:2817 10.0.0.1:80 0.000073 0.001048 0.000057 200 200 0 29"
        f' "GET http://example.com:80{v.path}?q=1 HTTP/1.1" "{v.agent}" - -'
    ),
    "alb": lambda v: (
        f"h2 {v.iso} app/web/50dc6c49 {v.client}:2817 10.0.0.1:80 0.000 0.001 0.000 200 200 34 366"
        f' "GET https://example.com:443{v.path}?q=1 HTTP/2.0" "{v.agent}"'
        f" ECDHE-RSA-AES128-GCM-SHA256 TLSv1.2"
        ' arn:aws:elasticloadbalancing:us-east-2:1:targetgroup/t/73e2 "Root=1-58337262" "-" "-" 0'
    ),
    "traefik json": lambda v: compact(
        ClientAddr=f"{v.client}:40112",
        ClientHost=v.client,
        ClientUsername="-",
        DownstreamStatus=200,
        Duration=1200,
        RequestHost="example.com",
        RequestMethod="GET",
        RequestPath=f"{v.path}?q=1",
        StartUTC=v.iso,
        level="info",
        msg="",
        time="2031-01-01T00:00:00Z",
        **{"request_User-Agent": v.agent},
    ),
    "caddy": lambda v: compact(
        level="info",
        ts=v.time + 0.25,
        logger="http.log.access",
        msg="handled request",
        request={
            "remote_ip": v.client,
            "remote_port": "41342",
            "method": "GET",
            "host": "example.com",
            "uri": f"{v.path}?q=1",
            "headers": {"User-Agent": [v.agent], "Accept": ["*/*"]},
        },
        user_id="",
        size=512,
        status=200,
        resp_headers={"Server": ["Caddy"]},
    ),
    "cloudflare": lambda v: compact(
        ClientIP=v.client,
        ClientRequestHost="example.com",
        ClientRequestMethod="GET",
        ClientRequestURI=f"{v.path}?q=1",
        ClientRequestUserAgent=v.agent,
        EdgeResponseStatus=200,
        EdgeStartTimestamp=v.time * 10**9 + 5,
        RayID="761fde4e984e5ab2",
    ),
    "nginx json": lambda v: compact(
        time_local=v.clf,
        remote_addr=v.client,
        remote_user="",
        request=f"GET {v.path}?q=1 HTTP/1.1",
        status="200",
        body_bytes_sent="512",
        http_referer="",
        http_user_agent=v.agent,
    ),
    "ecs": lambda v: compact(
        source={"ip": v.client},
        url={"original": f"{v.path}?q=1"},
        user_agent={"original": v.agent},
        http={"request": {"method": "GET"}, "response": {"status_code": 200}},
        **{"@timestamp": v.iso},
    ),
    "event": lambda v: compact(
        ip=v.client, page=v.path, timestamp=v.time * 1000, user_agent=v.agent
    ),
}

_SENT = "2031-05-06T07:08:09.123456Z"  # an envelope's time, which must never be used

ENVELOPES = {
    "rfc 3164": lambda m: f"<190>May  6 07:08:09 web1 nginx: {m}",
    "rfc 3164, no host": lambda m: f"<134>May 16 07:08:09 haproxy[71]: {m}",
    "rfc 5424": lambda m: f"<190>1 {_SENT} web1 nginx 812 - - {m}",
    "rfc 5424 with data": lambda m: f'<190>1 {_SENT} web1 nginx - - [a@1 b="c \\] d"][e@1] {m}',
    "rsyslog file": lambda m: f"2031-05-06T07:08:09.123456+02:00 web1 nginx[812]: {m}",
    "rsyslog forward": lambda m: f"<190>2031-05-06T07:08:09+02:00 web1 nginx: {m}",
    "traditional syslog": lambda m: f"May  6 07:08:09 web1 nginx: {m}",
    "filebeat": lambda m: compact(
        **{"@timestamp": _SENT},
        log={"offset": 7, "file": {"path": "/var/log/a.log"}},
        message=m,
        host={"name": "web1"},
        agent={"type": "filebeat"},
    ),
    "fluent bit": lambda m: compact(date=1935817689.5, log=m),
    "vector": lambda m: compact(
        file="/var/log/a.log", host="web1", message=m, source_type="file", timestamp=_SENT
    ),
    "logstash": lambda m: compact(
        **{"@timestamp": _SENT, "@version": "1"}, path="/var/log/a.log", host="web1", message=m
    ),
    "docker": lambda m: compact(log=m + "\n", stream="stdout", time=_SENT),
    "cri": lambda m: f"{_SENT} stdout F {m}",
}
