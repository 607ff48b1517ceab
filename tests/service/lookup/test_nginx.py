"""The shipped recipe on real nginx, whose log the service follows."""

import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from devtools.broker import free_port
from devtools.web_servers import wait_for_port
from stream_som.service.http import server
from tests.service.follow.logs import Log
from tests.service.follow.running import caught_up, follower
from tests.service.lookup.asking import segment_of
from tests.service.lookup.readers import three_audiences
from tests.support import BROWSER, ROOT, SECRET, as_bytes, eventually


class Echo(BaseHTTPRequestHandler):
    """The site. It shows the headers that nginx gave it."""

    def do_GET(self):
        self.send_response(200)
        for name in ("X-Segment", "X-Segment-Name", "X-Interests"):
            self.send_header(name, self.headers.get(name, ""))
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def nginx(need, tmp_path):
    @contextmanager
    def serving(lookup_port):
        site, port = ThreadingHTTPServer(("127.0.0.1", 0), Echo), free_port()
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        recipe = (ROOT / "deploy/nginx/stream-som.conf").read_text()
        for shipped, here in {9109: lookup_port, 8080: port, 8000: site.server_port}.items():
            recipe = recipe.replace(f"127.0.0.1:{shipped};", f"127.0.0.1:{here};")
        folders = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        (tmp_path / "conf").write_text(
            "daemon off; master_process off; pid pid; events {} http { access_log off;"
            + "".join(f"{name}_temp_path temp;" for name in folders)
            + f"\n{recipe.replace('/var/log/nginx', str(tmp_path))}}}"
        )
        command = [need("nginx"), "-p", tmp_path, "-e", "error", "-c", tmp_path / "conf"]
        with site, subprocess.Popen(command) as process:
            try:
                wait_for_port(port)
                yield port
            finally:
                process.kill()
                site.shutdown()

    return serving


def test_a_reader_s_clicks_change_the_header_on_the_next_request(nginx, tmp_path):
    log, lookup_port = Log(tmp_path), free_port()
    log.write(as_bytes(three_audiences()))
    ports = {"serve.lookup_port": lookup_port, "serve.metrics_port": 0}
    service = caught_up(follower(log, tmp_path / "state", ports))
    server.start(service.start.settings, SECRET.encode(), service.status)

    with nginx(lookup_port) as port:

        def click(path, source="127.0.0.2", **headers):
            size = log.path.stat().st_size
            got = segment_of(port, path, source, User_Agent=BROWSER, **headers)
            eventually(lambda: log.path.stat().st_size > size)
            caught_up(service)
            return got

        def after_reading(subject, pages):
            for page in range(pages):
                click(f"/{subject}/{page}")
            # On a busy machine nginx may give up waiting, so ask again.
            return eventually(lambda: (got := click("/"))[0] != "0" and got, 10)

        sport, food = after_reading("sport", 3), after_reading("food", 15)
        assert ("sport" in sport[1], "food" in food[1], sport[0] != food[0]) == (True, True, True)
        assert food[2].startswith(f"{food[0]}=")

        strangers = (click("/sport/1", f"127.0.1.{n}") for n in range(1, 50))
        assert next(got for got in strangers if got[0] != "0") == (*sport[:2], "")
        assert click("/", Sec_GPC="1") == ("0", "general", "")
        claims = {"X_Segment": "9", "X_Interests": "9=1", "X_Remote_User": "reader1"}
        assert click("/about", "127.0.0.3", **claims) == ("0", "general", "")


@pytest.mark.parametrize("fault", ["gone", "frozen", "refusing"])
def test_the_site_is_served_when_look_ups_fail(nginx, tmp_path, monkeypatch, fault):
    lookup_port = free_port()
    with ExitStack() as stack:
        if fault == "frozen":
            stack.enter_context(socket.create_server(("127.0.0.1", lookup_port)))
        elif fault == "refusing":
            monkeypatch.setenv("STREAM_SOM_LOOKUP_TOKEN", "not in the recipe")
            ports = {"serve.lookup_port": lookup_port, "serve.metrics_port": 0}
            service = follower(Log(tmp_path), tmp_path / "state", ports)
            server.start(service.start.settings, SECRET.encode(), service.status)
        with nginx(lookup_port) as port:
            assert segment_of(port, "/sport/1", X_Segment="9") == ("0", "general", "")
