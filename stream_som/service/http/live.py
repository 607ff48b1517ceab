"""The live page: the service's condition, above the same report that a replay writes."""

import threading
import time
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from stream_som.output import catalogue
from stream_som.output.report import page as report
from stream_som.service.http.condition import Compiling, condition, facts, warnings
from stream_som.service.status import Status

_REPORT_SECONDS = 7.0  # a report is kept this long, so that viewers cannot slow the loop
_WAIT_SECONDS = 3.0

_SCRIPT = Markup(files(__package__).joinpath("live.js").read_text(encoding="utf-8"))
_MACROS: Any = (
    jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    .get_template("live.html.jinja")
    .module
)


class LivePage:
    def __init__(self, status: Status) -> None:
        self._status, self._compiling = status, Compiling()
        self._report, self._fresh_until = Markup(_MACROS.no_report()), 0.0
        self._drawing = threading.Lock()

    def page(self) -> Markup:
        policy = f"{report.content_policy(_SCRIPT)}; connect-src 'self'"
        scripts = [report.SCRIPT, _SCRIPT]
        return Markup(_MACROS.page(self.strip(), self.report(), policy, report.STYLE, scripts))

    def strip(self) -> Markup:
        """It never waits for the engine, so it can say that the engine is stuck."""
        status = self._status
        now = condition(status, bool(self._compiling))
        return Markup(_MACROS.strip(now, facts(status), warnings(status)).strip())

    def report(self) -> Markup:
        """While the engine is busy, the last one stays."""
        if not self._status.owns_map:
            return Markup(_MACROS.no_report())
        if time.monotonic() > self._fresh_until and self._drawing.acquire(timeout=_WAIT_SECONDS):
            try:
                self._draw()
            finally:
                self._drawing.release()
        return self._report

    def _draw(self) -> None:
        with self._status.holding(_WAIT_SECONDS) as engine:
            if not engine or time.monotonic() < self._fresh_until:
                return
            summary, view = catalogue.summary(engine), report.MapView.of(engine)
        self._report = report.body(summary, view)
        self._fresh_until = time.monotonic() + (_REPORT_SECONDS if view else 0)
