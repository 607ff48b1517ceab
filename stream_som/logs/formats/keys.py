"""What sources call each field: in JSON, in a W3C `#Fields:` line, and in a table's header.

Letter case, nesting and the marks `_ - .` do not count, so `client_ip` also stands for `ClientIP`
and `{"client": {"ip": ...}}`. Where a line has several keys for a field, the earliest here that
has a value wins. `key:form` names a `fields.Form`.
"""

_HEADER_PLACES = (
    "http_{}", "request.headers.{}", "request_{}", "req.headers.{}", "headers.{}", "cs({})",
    "cs-{}", "http.request.headers.{}", "http.request.header.{}", "{}",
)  # fmt: skip


def _headers(names: str) -> str:
    """The keys under which sources put request headers."""
    return " ".join(place.format(name) for name in names.split() for place in _HEADER_PLACES)


KEYS = {
    # A string holds lines, and a list holds records or lines.
    "message": "message log textPayload body.stringValue payload event.original body"
    " records resourceLogs scopeLogs logRecords batch logEvents",
    "pairs": "attributes body.kvlistValue.values",
    "time": "time_iso8601 time_local:local msec StartUTC EdgeStartTimestamp StartLocal"
    " proxy.timestamp reqTimeSec collector_tstamp:utc start_time started_at timestamp"
    " timestamp(ms) originalTimestamp event_time event_timestamp occurred_at time ts datetime"
    " created_at receivedAt sentAt @timestamp requestTime timeUnixNano observedTimeUnixNano",
    "date": "date date-local",
    "client": "remote_addr request.client_ip request.remote_ip request.remote_addr ClientAddr"
    " client_ip client.address source.ip source.address proxy.clientIp properties.clientIp cliIP"
    " downstream_remote_address user_ipaddress context.ip request_ip remote_ip remote_address"
    " c-ip remote client ip ip_address httpRequest.remoteIp req.remoteAddress network.client.ip",
    "forwarded": f"{_headers('X-Forwarded-For')} forwarded_for xff ClientHost",
    "user": "remote_user user_id ClientUsername cs-username username user",
    "visitor": "anonymous_id visitor_id domain_userid user_pseudo_id distinct_id cookie_id visitor",
    "host": "http_host request.host ClientRequestHost url.domain vhost server_name authority"
    " proxy.host reqHost properties.originalHost properties.host cs-host x-host-header cs(Host)"
    " request.headers.host req.headers.host page_urlhost",
    "some_host": "host",
    "shipper": "source_type @version @timestamp file",
    "ident": "ident",
    "auth": "auth",
    "method": "request_method ClientRequestMethod http.request.method proxy.method reqMethod"
    " properties.httpMethod http_method method verb cs-method httpRequest.requestMethod",
    "request": "request request_line",
    "path": "request_uri RequestPath ClientRequestURI ClientRequestPath url.original url.path"
    " url.full proxy.path reqPath:no_slash properties.originalRequestUriWithArgs"
    " properties.requestUri x-envoy-origin-path uri page path url page_url page_location page_path"
    " page_urlpath cs-uri-stem:w3c cs-uri:w3c httpRequest.requestUrl request_url req.url http.url"
    " properties.url context.page.url properties.path context.page.path",
    "query": "args query_string url.query cs-uri-query queryStr properties.requestQuery",
    "status": "proxy.statusCode status DownstreamStatus EdgeResponseStatus"
    " http.response.status_code status_code response_code response_status response.status_code"
    " http_status http_status_code properties.httpStatusCode properties.httpStatus res.statusCode"
    " code response sc-status httpRequest.status",
    "referrer": f"{_headers('Referer Referrer')} ClientRequestReferer http.request.referrer"
    " httpRequest.referer proxy.referer properties.referer properties.referrer"
    " context.page.referrer page_referrer",
    "agent": f"{_headers('User-Agent')} ClientRequestUserAgent user_agent.original ua agent"
    " httpRequest.userAgent proxy.userAgent properties.userAgent context.userAgent",
    "cookies": f"{_headers('Cookie')} cookies",
    "title": "properties.title context.page.title page_title title",
    "category": "properties.category page_category content_group category",
    "event": "se_action event_name event event_type",
    "type": "type operationName",
    "purpose": _headers("Sec-Purpose Purpose X-Purpose X-Moz Next-Router-Prefetch"),
    "destination": _headers("Sec-Fetch-Dest"),
    "content_type": "sent_http_content_type response_content_type response.headers.Content-Type"
    " resp_headers.Content-Type res.headers.content-type downstream_Content-Type sc-content-type"
    " sc(Content-Type) EdgeResponseContentType rspContentType http.response.mime_type content_type",
    "gpc": f"{_headers('Sec-GPC')} gpc",
    "dnt": _headers("DNT"),
}

# A source that has one of these objects logs every header. If it has no agent, none was sent.
HEADER_OBJECTS = ("request.headers",)

# Every key is also looked for inside these objects.
WRAPPERS = ("payload", "jsonPayload", "data", "fields", "attributes", "message", "body", "record")

# Where a source has a key of its own for a cookie.
COOKIE_KEYS = ("cookie_{}", "Cookies.{}")

# Headers that a site may add after the end of a text format, as `label=value`.
LABELS = {
    "gpc": "gpc GPC sec_gpc sec-gpc Sec-GPC",
    "dnt": "dnt DNT",
    "purpose": "purpose sec_purpose sec-purpose Sec-Purpose",
    "destination": "sec_fetch_dest sec-fetch-dest Sec-Fetch-Dest",
}
