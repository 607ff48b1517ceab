"""Text formats and envelopes. A line is tried against them in order, and the first match wins.

In a template:

- `$name` is a field from `logs/fields.py`, or a value to pass over: `$_` is a word, and
  `$number` a number. The name says where the value ends (see `templates.KINDS`), unless
  the value is in quotes.
- `${name:how}` names another `templates.Kind`, or a `fields.Form`.
- A space also matches a tab, and the line may end at a `¦`.

Whatever follows a template's end is searched for cookies, an agent and labelled headers.
"""

_COMMON = '[$time] "$request" $status $number'
_COMBINED = f'{_COMMON}¦ "$referrer" "$agent"¦ "$forwarded"'
_BALANCER = (
    '$time $_ ${client:with_port} $_ $_ $_ $_ $status $_ $number $number "$request"¦ "$agent"'
)
_ENVOY = '[$time] "$request" $status $_'
_ISTIO = '$number $number $number $_ "$forwarded" "$agent" "$_" "$host" "$_" $_ $_ $_ $client'
_REAL_TIME = (
    "$_ $status $number $method $_ $host $path $number $_ $_ $_ $_ $_ $_ ${agent:word}"
    " $referrer ${cookies:word} $_ $_ $forwarded $_ $_ $_ $_ $_ $content_type"
).replace(" ", "\t")

TEMPLATES = {
    # Apache, nginx, ingress-nginx, Traefik and Kong all start with these fields.
    "combined, with an agent": (
        f'$client - $user {_COMMON}¦ "$referrer" "${{agent:quoted_value}}"¦ "$forwarded"'
    ),
    # These two leave the agent blank because they do not log it, which is no sign of a bot.
    "Traefik without headers": (
        f'$client - $user {_COMMON} "$referrer" "-" $number "$_" "$_" ${{number}}ms'
    ),
    "HAProxy, common format": f'$client - - {_COMMON} "$_" "$_" $number $number "$_" "$_" "$_"',
    "combined": f"$client - $user {_COMBINED}",
    "syslog, RFC 5424": "<$number>1 $_ $_ $_ $_ $_ $structured_data $message",
    "syslog, RFC 3164": "<$number>$syslog_time $_ $tag$message",
    "syslog, RFC 3164 with an ISO time": "<$number>$sent $_ $tag$message",
    "syslog, RFC 3164 without a host": "<$number>$syslog_time $tag$message",
    "syslog, traditional file": "$syslog_time $_ $tag$message",
    "Envoy": f'{_ENVOY} $number $number $number $_ "$client" "$agent" "$_" "$host"',
    "Istio": f'{_ENVOY} $_ $_ "$_" {_ISTIO}',
    "Istio with Mixer": f'{_ENVOY} "$_" "$_" {_ISTIO}',
    "kubectl logs --prefix": "[pod/$_] $message",
    "CRI": "$sent std$_ F $message",
    "syslog, rsyslog file": "$sent $_ $tag$message",
    "docker compose logs, in colour": "$_$padding| \x1b[0m$message",
    "docker compose logs": "$_$padding| $message",
    "forwarded list after the user": f"$client - ${{user:word}} $forwarded {_COMBINED}",
    "virtual host": f"$host $client - $user {_COMBINED}",
    "docker-compose 1 logs, in colour": "$_$padding|\x1b[0m $message",
    "HAProxy": (
        '${client:with_port} [$time] $_ $_ $_ $status $number $_ $_ $_ $_ $_ $captures"$request"'
    ),
    "AWS classic ELB": _BALANCER,
    "AWS ALB": f"$_ {_BALANCER}",
    "Amazon S3": (
        '$_ $_ [$time] $client $_ $_ $_ $_ "$request" $status $_ $number $number $number $number'
        ' "$referrer" "$agent"'
    ),
    "CloudFront real-time": f"$time\t$client\t{_REAL_TIME}",
    "CloudFront real-time, with s-ip": f"$time\t$client\t$_\t{_REAL_TIME}",
    "forwarded list, then peer": f"$forwarded $client - $user {_COMBINED}",
    "virtual host, forwarded list, then peer": f"$host $forwarded $client - $user {_COMBINED}",
    "combined with ident": f"$client $_ ${{user:word}} {_COMBINED}",
    "older ingress-nginx": f"$_ - [$client] - $user {_COMBINED}",
    "Apache ssl_request_log": '[$time] $client $_ $_ "$request" $number',
}

# Formats of tab-separated columns: how many there are, and the key (see `keys.py`) of each that
# is wanted, by its place from 0.
TABLES = {
    "Snowplow enriched": (
        131,
        {
            3: "collector_tstamp",
            5: "event",
            12: "user_id",
            13: "user_ipaddress",
            15: "domain_userid",
            29: "page_url",
            30: "page_title",
            31: "page_referrer",
            54: "se_action",
            77: "User-Agent",
            126: "event_name",
        },
    ),
}

# This matches so much that it is tried after everything else.
LAST_TEMPLATES = {
    "docker or kubectl logs --timestamps": "$sent $message",
}
