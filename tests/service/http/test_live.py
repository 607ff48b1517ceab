"""The live page says how the service is, and keeps up without being loaded again."""

import re
import time

import numba
import pytest
from playwright.sync_api import expect, sync_playwright

from devtools.broker import free_port
from stream_som.service.http import server
from stream_som.service.http.condition import Compiling, condition, facts, warnings
from stream_som.service.status import Status
from stream_som.settings import Settings
from tests.service.follow.logs import Log
from tests.service.follow.running import caught_up, follower
from tests.service.harness import get
from tests.service.lookup.readers import three_audiences
from tests.support import QUICK, as_bytes, line, set_options, site_lines, write_log


@pytest.mark.parametrize(
    ("lines", "name"),
    [
        ([], "Waiting for lines"),
        ([line()], "Warming up"),
        (["what is this?"] * 50, "Cannot read the log"),
        ([line(agent="curl/8")] * 300, "No page views"),
        (three_audiences(600), "Healthy"),
        (three_audiences(600) + ["a new format"] * 2000, "Cannot read the log"),
    ],
)
def test_the_condition_follows_the_input_and_outlasts_a_restart(tmp_path, lines, name):
    log = Log(tmp_path)
    log.write(as_bytes(lines))
    running = caught_up(follower(log, tmp_path / "state"))
    assert condition(running.status, False).name == name
    assert any("unreadable" in text for text in warnings(running.status)) == ("read" in name)
    running.close()
    assert condition(caught_up(follower(log, tmp_path / "state")).status, False).name == name


def test_behind_quiet_and_compiling(tmp_path):
    log = Log(tmp_path)
    log.write(as_bytes([line()]))
    status = caught_up(follower(log, tmp_path / "state")).status
    status.last_line_at -= 7200
    assert condition(status, False)[1:] == ("Quiet", "No line has come for 2 hours.")
    status.lag = {"file": 1_800_000_000}
    assert condition(status, False)[1:] == ("Behind", "It has 1.8 GB still to read.")
    assert facts(status)["Last line read"] == "2 hours ago"
    compiling = Compiling()
    assert not compiling
    numba.njit(lambda: 1)()
    assert condition(status, bool(compiling)).name == "Compiling"


def test_health_and_the_page_tell_of_a_stuck_loop():
    status, port = Status(stall_seconds=1), free_port()
    server.start(Settings().changed({"serve.metrics_port": port}), b"key", status)
    status.waiting_for = "<no broker answers>"
    time.sleep(1.1)
    assert [get(port, path)[0] for path in ("/healthz", "/readyz")] == [503, 503]
    assert re.search("Stuck.*No progress for .* &lt;no broker answers&gt;", get(port, "/")[1])
    status.waiting_for = ""
    status.beat()
    assert [get(port, path) for path in ("/healthz", "/readyz")] == [(200, "ok\n")] * 2


def test_in_a_browser_from_warm_up_until_the_service_is_gone(launch, need, tmp_path):
    lines, chromium = site_lines(8000), need("chromium")
    log = write_log(tmp_path / "access.log", lines[:100])
    service = launch("--follow", log, "--state", tmp_path / "state", *set_options(QUICK))
    service.counted(100)
    with sync_playwright() as playwright:
        page, noise = playwright.chromium.launch(executable_path=chromium).new_page(), []
        page.set_viewport_size({"width": 380, "height": 800})
        page.on("console", lambda message: noise.append(message.text))
        page.on("pageerror", noise.append)
        page.goto(f"http://127.0.0.1:{service.port}/")
        page.evaluate("window.loadedOnce = true")
        expect(page.locator("#status")).to_contain_text("Warming up", timeout=60_000)

        with log.open("ab") as file:
            file.write(as_bytes(lines[100:]))
        expect(page.locator("#status")).to_contain_text("Healthy", timeout=90_000)
        expect(page.locator("#report")).to_contain_text("football", timeout=60_000)
        assert re.search(r"Time in the log\s+20\d\d-", page.inner_text("#status"))
        assert not re.search(r"\bu\d+\b|240\.\d", page.inner_text("body"))
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        assert noise == []

        service.kill()
        expect(page.locator("#status")).to_contain_text("No answer", timeout=30_000)
        assert page.evaluate("window.loadedOnce")
