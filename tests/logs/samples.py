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
    def url(self):
        return f"https://example.com{self.path}?q=1"

    @property
    def encoded_agent(self):
        return quote(self.agent, safe="/();:,")

    @property
    def combined(self):
        return f'{self.client} - - {self.tail} "-" "{self.agent}"'


def compact(**fields):
    return json.dumps(fields, separators=(",", ":"))


def snowplow_tsv(visit, **more):
    cells = {
        0: "shop", 1: "web", 2: "2031-05-06 07:08:09.123", 3: visit.at("%Y-%m-%d %H:%M:%S.250"),
        5: "page_view", 6: "c6ef3124-b53a-4b13-a233-0088f79dcbcb", 8: "sp", 9: "js-3.24.0",
        10: "ssc-3.2.0-kafka", 11: "enrich-5.0.0", 13: visit.client, 29: visit.url,
        32: "https", 33: "example.com", 34: "443", 35: visit.path, 36: "q=1",
        52: '{"schema":"iglu:com.example/contexts/jsonschema/1-0-0","data":[{"a":"\\"b\\""}]}',
        77: visit.agent, 125: "com.snowplowanalytics.snowplow", 126: "page_view",
    } | {int(place[1:]): text for place, text in more.items()}  # fmt: skip
    return "\t".join(cells.get(place, "") for place in range(131))


def segment(visit, **more):
    page = {"path": visit.path, "search": "?q=1", "url": visit.url, "referrer": ""}
    context = {"ip": visit.client, "userAgent": visit.agent, "page": page, "locale": "en-GB"}
    fields = {"context": context, "properties": page, "type": "page", "timestamp": visit.iso}
    return compact(**fields | {"messageId": "ajs-1", "receivedAt": _SENT} | more)


def azure(visit, category, **properties):
    return compact(
        time=visit.iso,
        resourceId="/SUBSCRIPTIONS/1/RESOURCEGROUPS/WEB/PROVIDERS/MICROSOFT.CDN/PROFILES/SITE",
        category=category,
        operationName="Microsoft.Cdn/Profiles/AccessLog/Write",
        properties={"httpMethod": "GET", "userAgent": visit.agent, **properties},
    )


def otlp_fields(visit):
    """A record whose body a collector has parsed, and whose attributes hold the rest."""

    def pairs(**values):
        kinds = {str: "stringValue", int: "intValue"}
        return [{"key": k, "value": {kinds[type(v)]: str(v)}} for k, v in values.items()]

    record = {
        "timeUnixNano": f"{visit.time}000000000",
        "body": {"kvlistValue": {"values": pairs(request_uri=visit.path, status=200)}},
        "attributes": pairs(**{"client.address": visit.client, "user_agent.original": visit.agent}),
    }
    resource = {"attributes": pairs(path="/var/log/a.log")}
    return compact(resourceLogs=[{"resource": resource, "scopeLogs": [{"logRecords": [record]}]}])


def otlp(*messages):
    records = [
        {
            "observedTimeUnixNano": "1935817689000000000",
            "body": {"stringValue": message},
            "attributes": [{"key": "log.file.name", "value": {"stringValue": "access.log"}}],
            "traceId": "",
        }
        for message in messages
    ]
    scope = {"scope": {}, "logRecords": records, "schemaUrl": ""}
    return compact(resourceLogs=[{"resource": {}, "scopeLogs": [scope]}])


_SENT = "2031-05-06T07:08:09.123456Z"  # an envelope's time, which must never be used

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
        f" {v.encoded_agent}"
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
    "envoy": lambda v: (
        f'[{v.iso}] "GET {v.path}?q=1 HTTP/2" 200 - 0 512 7 6 "{v.client}" "{v.agent}"'
        ' "0f6b2c1e-77aa-4c55-9d10-3be1a2f0c9d4" "example.com" "10.1.0.5:8080"'
    ),
    "istio": lambda v: (
        f'[{v.iso}] "GET {v.path}?q=1 HTTP/2" 200 - via_upstream - "-" 0 512 7 6'
        f' "{v.client},10.1.0.1" "{v.agent}" "0f6b2c1e-77aa-4c55-9d10-3be1a2f0c9d4" "example.com"'
        ' "10.1.0.5:8080" outbound|80||web.shop.svc.cluster.local 10.1.0.2:40112 10.1.0.2:8443'
        " 10.1.0.1:53332 example.com -"
    ),
    "istio json": lambda v: compact(
        authority="example.com",
        bytes_sent=512,
        downstream_local_address="10.1.0.2:8443",
        downstream_remote_address="10.1.0.1:53332",
        method="GET",
        path=f"{v.path}?q=1",
        response_code=200,
        response_code_details="via_upstream",
        route_name=None,
        start_time=v.iso,
        upstream_host="10.1.0.5:8080",
        user_agent=v.agent,
        x_forwarded_for=v.client,
    ),
    "s3": lambda v: (
        f"{'5e1f' * 16} example.com [{v.clf}] {v.client} - 7QK2M0XW4B1D WEBSITE.GET.OBJECT"
        f' {v.path[1:]} "GET {v.path}?q=1 HTTP/1.1" 200 - 512 512 21 20 "-" "{v.agent}" -'
        " aGVsbG8= - - - example.com - - -"
    ),
    "cloudfront real-time": lambda v: (
        f"{v.time}.125 {v.client} 0.002 200 512 GET https example.com {v.path}?q=1 95 LAX1"
        f" SOX4xwn4XV6Q== d1.cloudfront.net 0.002 HTTP/2.0 IPv4 {v.encoded_agent} - - q=1 Hit -"
        " TLSv1.3 TLS_AES_128_GCM_SHA256 Hit - - text/html 512 - - 53332 Hit US gzip */* * - - 9"
    ).replace(" ", "\t"),
    "cloudfront json": lambda v: compact(
        date=v.at("%Y-%m-%d"),
        time=v.at("%H:%M:%S"),
        **{"x-edge-location": "LAX1", "c-ip": v.client, "cs-method": "GET"},
        **{"cs(Host)": "d1.cloudfront.net", "cs-uri-stem": v.path, "sc-status": "200"},
        **{"cs(Referer)": "-", "cs(User-Agent)": v.encoded_agent, "cs-uri-query": "q=1"},
        **{"x-host-header": "example.com", "time-taken": "0.002", "x-forwarded-for": "-"},
    ),
    "fastly": lambda v: compact(
        timestamp=v.at("%Y-%m-%dT%H:%M:%S+0000"),
        client_ip=v.client,
        geo_country="norway",
        host="example.com",
        url=f"{v.path}?q=1",
        request_method="GET",
        request_referer="",
        request_user_agent=v.agent,
        response_state="HIT",
        response_status=200,
        response_reason="OK",
    ),
    "azure front door": lambda v: azure(
        v, "FrontDoorAccessLog", requestUri=v.url, clientIp=v.client, httpStatusCode="200"
    ),
    "azure application gateway": lambda v: azure(
        v,
        "ApplicationGatewayAccessLog",
        clientIP=v.client,
        originalRequestUriWithArgs=f"{v.path}?q=1",
        requestUri="/rewritten",
        httpStatus=200,
        serverStatus="502",
        originalHost="example.com",
    ).replace("/", "\\/"),
    "akamai": lambda v: compact(
        version="1",
        reqTimeSec=f"{v.time}.125",
        cliIP=v.client,
        statusCode="200",
        reqHost="example.com",
        reqMethod="GET",
        reqPath=v.path[1:],
        queryStr="q=1",
        UA=v.encoded_agent,
        referer="https%3A%2F%2Fexample.org%2F",
    ),
    "kong": lambda v: compact(
        service={"host": "web.internal", "path": "/app", "created_at": 1600000000},
        request={
            "uri": f"{v.path}?q=1",
            "url": v.url,
            "method": "GET",
            "querystring": {"q": "1"},
            "headers": {"host": "example.com", "user-agent": v.agent},
        },
        response={"status": 200, "size": 512, "headers": {"content-type": "text/html"}},
        latencies={"request": 7, "kong": 1},
        tries=[{"ip": "10.1.0.5", "port": 8080}],
        client_ip=v.client,
        started_at=v.time * 1000,
    ),
    "vercel": lambda v: compact(
        id="17723574120001",
        message="START RequestId: 1\nEND RequestId: 1",
        timestamp=1935817689000,
        type="stdout",
        source="lambda",
        host="site-abc.vercel.app",
        path="/[section]/[slug]",
        proxy={
            "timestamp": v.time * 1000,
            "method": "GET",
            "host": "example.com",
            "path": f"{v.path}?q=1",
            "userAgent": [v.agent],
            "statusCode": 200,
            "clientIp": v.client,
        },
    ),
    "fluent bit's apache parser": lambda v: compact(
        date=v.time + 0.0, host=v.client, user="-", method="GET", path=v.path, code="200",
        size="512", referer="-", agent=v.agent,
    ),
    "vector's apache parser": lambda v: compact(
        agent=v.agent, host=v.client, message=f"GET {v.path} HTTP/1.1", method="GET", path=v.path,
        protocol="HTTP/1.1", size=512, status=200, timestamp=v.iso,
    ),
    "otlp_json with fields": otlp_fields,
    "segment": segment,
    "snowplow tsv": snowplow_tsv,
    "snowplow json": lambda v: compact(
        app_id="shop", etl_tstamp=_SENT, collector_tstamp=v.iso, event="page_view",
        user_ipaddress=v.client, page_url=v.url, page_urlpath=v.path, useragent=v.agent,
        event_name="page_view",
    ),
}  # fmt: skip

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
    "docker compose": lambda m: f"web-1    | {m}",
    "docker compose in colour": lambda m: f"\x1b[36mweb-1  | \x1b[0m{m}",
    "docker-compose 1 in colour": lambda m: f"\x1b[36mweb_1  |\x1b[0m {m}",
    "kubectl --prefix --timestamps": lambda m: f"[pod/web-0/nginx] {_SENT} {m}",
    "otlp_json": otlp,
    "opentelemetry raw": json.dumps,
    "google": lambda m: compact(insertId="1", textPayload=m, timestamp=_SENT, severity="INFO"),
    "kafka connect": lambda m: compact(schema={"type": "string", "optional": False}, payload=m),
    "confluent": lambda m: "\0\0\0\0\x07" + compact(message=m),
    "records": lambda m: f'{{"records":[{m if m.startswith("{") else json.dumps(m)}]}}',
}
