"""What the variables of a pasted format mean. Every server's are first put in nginx's terms."""

# Where a format has several for a field, the earliest here that has a value wins.
NGINX_VARIABLES = {
    "time": "time_local time_iso8601 msec formatted_time clock",
    "date": "date",
    "client": "proxy_protocol_addr remote_addr remote_host realip_remote_addr",
    "forwarded": "http_x_forwarded_for proxy_add_x_forwarded_for http_cf_connecting_ip"
    " http_true_client_ip http_fastly_client_ip http_x_real_ip",
    "user": "remote_user",
    "host": "host http_host server_name",
    "method": "request_method",
    "request": "request",
    "path": "request_uri uri document_uri",
    "query": "args query_string",
    "status": "status first_status",
    "referrer": "http_referer http_referrer",
    "agent": "http_user_agent",
    "cookies": "http_cookie",
    "purpose": "http_sec_purpose http_purpose http_x_purpose http_x_moz http_next_router_prefetch",
    "destination": "http_sec_fetch_dest",
    "content_type": "sent_http_content_type upstream_http_content_type",
    "gpc": "http_sec_gpc",
    "dnt": "http_dnt",
}

# Apache's directives. Headers, cookies and times follow from their arguments.
APACHE_DIRECTIVES = {
    "a": "remote_addr",
    "h": "remote_host",
    "{c}a": "realip_remote_addr",  # the connection's peer, before mod_remoteip
    "{c}h": "realip_remote_addr",
    "{remote}p": "remote_port",
    "u": "remote_user",
    "v": "server_name",
    "V": "host",
    "m": "request_method",
    "r": "request",
    "U": "uri",
    "q": "args",
    ">s": "status",
    "s": "first_status",  # before any internal redirect
}

# The letter of a directive that takes a name, and what nginx puts before such a name.
APACHE_PREFIXES = {"i": "http_", "o": "sent_http_", "C": "cookie_", "e": "", "n": ""}

# Apache's names for parts of a time, as strftime has them.
APACHE_TIMES = {"sec": "%s", "msec": "%s", "usec": "%s", "msec_frac": "%3f", "usec_frac": "%6f"}

# The expressions in Fastly's `%{...}V`. Headers follow from their names.
FASTLY_EXPRESSIONS = {
    "req.url": "request_uri",
    "req.url.path": "uri",
    "req.url.qs": "args",
    "req.method": "request_method",
    "req.request": "request_method",
    "resp.status": "status",
    "client.ip": "remote_addr",
    "req.http.fastly-client-ip": "remote_addr",
    "time.start.sec": "msec",
}

# Envoy's operators. Other headers follow from their names.
ENVOY_OPERATORS = {
    "START_TIME": "time_iso8601",
    "RESPONSE_CODE": "status",
    "DOWNSTREAM_REMOTE_ADDRESS": "remote_addr",
    "DOWNSTREAM_REMOTE_ADDRESS_WITHOUT_PORT": "remote_addr",
    "DOWNSTREAM_DIRECT_REMOTE_ADDRESS": "realip_remote_addr",
    "DOWNSTREAM_DIRECT_REMOTE_ADDRESS_WITHOUT_PORT": "realip_remote_addr",
    "PATH": "request_uri",
    ":PATH": "request_uri",
    ":METHOD": "request_method",
    ":AUTHORITY": "host",
}
