"""The known formats and envelopes, as data. Each line is tried against them in order.

In a template, `$name` is a field, `$_` is a word to pass over, and the line may end at a `¦`.
Whatever follows a template's end is ignored.
"""

_CLF = '[$time] "$request" $status $bytes¦ "$referrer" "$agent"¦ "$forwarded"'
_BALANCER = '$time $_ $client $_ $_ $_ $_ $status $_ $bytes $bytes "$request"¦ "$agent"'
_HAPROXY = "$client [$time] $_ $_ $_ $status $bytes $_ $_ $_ $_ $_"

TEMPLATES = {
    # Apache, nginx, ingress-nginx and Traefik all start with these fields.
    "combined": f"$client - $user {_CLF}",
    "syslog, RFC 5424": "<$bytes>1 $_ $_ $_ $_ $_ $data $message",
    "syslog, RFC 3164": "<$bytes>$syslog_time $_ $tag$message",
    "syslog, RFC 3164 with an ISO time": "<$bytes>$sent $_ $tag$message",
    "syslog, RFC 3164 without a host": "<$bytes>$syslog_time $tag$message",
    "syslog, traditional file": "$syslog_time $_ $tag$message",
    "CRI": "$sent std$_ F $message",
    "syslog, rsyslog file": "$sent $_ $tag$message",
    "virtual host": f"$host $client - $user {_CLF}",
    "HAProxy": f'{_HAPROXY} $captures"$request"',
    "AWS classic ELB": _BALANCER,
    "AWS ALB": f"$_ {_BALANCER}",
    "forwarded list, then peer": f"$forwarded $client - $user {_CLF}",
    "virtual host, forwarded list, then peer": f"$host $forwarded $client - $user {_CLF}",
    "combined with ident": f"$client $_ $user {_CLF}",
    "older ingress-nginx": f"$_ - [$client] - $user {_CLF}",
    "Apache ssl_request_log": '[$time] $client $_ $_ "$request" $bytes',
}

# Earlier keys win. A dot also matches nesting. A key that ends in a dot names an object whose
# presence shows that the field is logged, and so is empty when it is missing.
JSON_KEYS = {
    "message": "message log MESSAGE event.original",
    "time": "time_iso8601 time_local msec StartUTC EdgeStartTimestamp StartLocal"
    " timestamp time ts datetime @timestamp date",
    "client": "remote_addr request.client_ip request.remote_ip request.remote_addr ClientAddr"
    " ClientIP client.ip client.address source.ip source.address client_ip clientip"
    " remote_ip c-ip remote client ip httpRequest.remoteIp context.ip",
    "forwarded": "http_x_forwarded_for x_forwarded_for x-forwarded-for forwarded_for xff"
    " request.headers.X-Forwarded-For request_X-Forwarded-For http.request.headers.x-forwarded-for"
    " ClientHost",
    "user": "remote_user user_id userId user.id user.name ClientUsername username user auth"
    " visitor_id",
    "host": "http_host request.host RequestHost ClientRequestHost url.domain vhost server_name",
    "method": "request_method request.method RequestMethod ClientRequestMethod"
    " http.request.method method verb cs-method httpRequest.requestMethod",
    "request": "request request_line",
    "path": "request_uri request.uri RequestPath ClientRequestURI ClientRequestPath url.original"
    " url.path url.full uri page path url page_url cs-uri-stem httpRequest.requestUrl"
    " properties.url properties.path",
    "query": "args query_string url.query cs-uri-query",
    "status": "status DownstreamStatus EdgeResponseStatus http.response.status_code status_code"
    " response_code code response sc-status httpRequest.status",
    "referrer": "http_referer http_referrer request.headers.Referer request_Referer"
    " ClientRequestReferer http.request.referrer referer referrer httpRequest.referer",
    "agent": "http_user_agent request.headers.User-Agent request_User-Agent"
    " ClientRequestUserAgent user_agent.original user_agent useragent userAgent agent"
    " httpRequest.userAgent context.userAgent request.headers.",
    "cookies": "http_cookie request.headers.Cookie request_Cookie cookie cookies",
    "visitor": "anonymousId anonymous_id",
    "title": "properties.title title",
    "category": "properties.category category",
    "purpose": "http_sec_purpose http_purpose http_next_router_prefetch",
    "destination": "http_sec_fetch_dest",
    "content_type": "sent_http_content_type",
    "gpc": "http_sec_gpc",
    "dnt": "http_dnt",
}

NGINX_VARIABLES = {
    "time": "time_local time_iso8601 msec",
    "client": "remote_addr proxy_protocol_addr realip_remote_addr",
    "forwarded": "http_x_forwarded_for proxy_add_x_forwarded_for http_cf_connecting_ip"
    " http_true_client_ip http_x_real_ip",
    "user": "remote_user",
    "host": "host http_host server_name",
    "method": "request_method",
    "request": "request",
    "path": "request_uri uri document_uri",
    "query": "args query_string",
    "status": "status",
    "referrer": "http_referer",
    "agent": "http_user_agent",
    "cookies": "http_cookie",
}

# Apache's directives, as nginx's variables. Headers and cookies follow from their names.
APACHE_DIRECTIVES = {
    "h": "remote_addr",
    "a": "remote_addr",
    "u": "remote_user",
    "v": "server_name",
    "V": "host",
    "m": "request_method",
    "r": "request",
    "U": "uri",
    "q": "args",
    "s": "status",
}

W3C_FIELDS = {
    "date": "date date-local",
    "time": "time time-local",
    "client": "c-ip",
    "forwarded": "x-forwarded-for cs(x-forwarded-for)",
    "user": "cs-username",
    "host": "x-host-header cs-host cs(host)",
    "method": "cs-method",
    "path": "cs-uri-stem cs-uri",
    "query": "cs-uri-query",
    "status": "sc-status",
    "referrer": "cs(referer) cs(referrer)",
    "agent": "cs(user-agent)",
    "cookies": "cs(cookie)",
}
