"""Makes the same visits to real web servers on loopback, and keeps their logs.

python -m devtools.web_servers tests/logs/fixtures
"""

import contextlib
import http.client
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from devtools.broker import free_port

FIREFOX = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
QUOTING = 'Mozilla/5.0 (Linux; Android 14; Tab 10") Chrome/139.0.0.0 Safari/537.36'

Visit = tuple[str, str, str, str]  # the client's address, its agent, the method and the target
VISITS: list[Visit] = [
    ("127.0.0.2", FIREFOX, "GET", "/"),
    ("127.0.0.2", FIREFOX, "GET", "/site.css"),
    ("127.0.0.2", FIREFOX, "GET", "/news/a.html?utm_source=mail"),
    ("127.0.0.3", FIREFOX, "GET", "/news/a.html"),
    ("127.0.0.3", FIREFOX, "GET", "/news/a.html"),
    ("127.0.0.3", FIREFOX, "HEAD", "/sport/b.html"),
    ("127.0.0.3", FIREFOX, "GET", "/missing.html"),
    ("127.0.0.4", "curl/8.5.0", "GET", "/sport/b.html"),
    ("127.0.0.4", "Mozilla/5.0 (compatible; bingbot/2.0)", "GET", "/sport/b.html"),
    ("127.0.0.2", FIREFOX, "GET", "/caf%C3%A9.html"),
    ("127.0.0.5", QUOTING, "GET", "//sport/b.html"),
]
_PAGES = ("index.html", "site.css", "news/a.html", "sport/b.html", "café.html")

# The command, and the settings file. Unless told otherwise, each writes its usual log format.
SERVERS = {
    "nginx": (
        "nginx -p {dir} -e {dir}/error -c {dir}/conf",
        """daemon off; master_process off; pid pid; events {{}}
        http {{ {format} access_log {log} {name};
        server {{ listen 127.0.0.1:{port}; root {dir}/site; }}
        client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t;
        scgi_temp_path t; }}""",
    ),
    "apache": (
        "apache2 -X -f {dir}/conf",
        r"""ServerRoot /usr/lib/apache2
        LoadModule mpm_event_module modules/mod_mpm_event.so
        LoadModule authz_core_module modules/mod_authz_core.so
        LoadModule dir_module modules/mod_dir.so
        ServerName localhost
        Listen 127.0.0.1:{port}
        PidFile {dir}/pid
        ErrorLog {dir}/error
        DocumentRoot {dir}/site
        LogFormat "%h %l %u %t \"%r\" %>s %b \"%{{Referer}}i\" \"%{{User-Agent}}i\"" combined
        {format}
        CustomLog {log} {name}
        """,
    ),
    "caddy": (
        "caddy run --adapter caddyfile --config {dir}/conf",
        """{{
            admin off
        }}
        http://:{port} {{
            bind 127.0.0.1
            root * {dir}/site
            file_server
            log {{
                output file {log}
            }}
        }}""",
    ),
    "haproxy": (
        "haproxy -db -f {dir}/conf",
        """global
            log stdout format rfc3164 local0 info
        listen www
            mode http
            bind 127.0.0.1:{port}
            log global
            option httplog
            {format}
            option dontlognull
            capture request header User-Agent len 256
            http-request return status 404 if {{ path /missing.html }}
            http-request return status 200
        """,
    ),
}


@contextlib.contextmanager
def serving(name: str, log: str, directive: str = "") -> Iterator[int]:
    """A server of a small site. Yields its port.

    `directive` sets another log format, and if that needs a name, calls it `own`.
    """
    with tempfile.TemporaryDirectory() as place:
        folder, port = Path(place), free_port()
        folder.chmod(0o755)
        for page in _PAGES:
            (folder / "site" / page).parent.mkdir(exist_ok=True)
            (folder / "site" / page).write_text("hello")
        format_name = "own" if directive else "combined"
        command, settings = (
            text.format(dir=folder, port=port, log=log, format=directive, name=format_name)
            for text in SERVERS[name]
        )
        (folder / "conf").write_text(settings.rstrip() + "\n")
        environment = {"PATH": f"{os.environ['PATH']}:/usr/sbin", "HOME": place, "TZ": "UTC"}
        with Path(log if name == "haproxy" else os.devnull).open("wb") as output:
            process = subprocess.Popen(
                command.split(), stdout=output, stderr=subprocess.DEVNULL, env=environment
            )
        try:
            wait_for_port(port)
            yield port
            time.sleep(0.3)  # a server logs a request after answering it
        finally:
            process.kill()
            process.wait()


def wait_for_port(port: int) -> None:
    for _ in range(1200):
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.05)
    raise RuntimeError(f"nothing listens on port {port}")


def make_visits(port: int, visits: Sequence[Visit]) -> None:
    for address, agent, method, target in visits:
        connection = http.client.HTTPConnection("127.0.0.1", port, source_address=(address, 0))
        with contextlib.closing(connection):
            connection.request(method, target, headers={"User-Agent": agent, "Host": "example.com"})
            connection.getresponse().read()
        time.sleep(0.01)  # keeps a threaded server's lines in order


def record(name: str, log: Path, directive: str = "") -> None:
    log.unlink(missing_ok=True)
    with serving(name, str(log.absolute()), directive) as port:
        make_visits(port, VISITS)


if __name__ == "__main__":
    for server in SERVERS:
        record(server, Path(sys.argv[1]) / f"{server}.log")
