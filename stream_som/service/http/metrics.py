"""Prometheus metrics, read from the status at each scrape. Every label has a bounded range."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from prometheus_client import CollectorRegistry, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from stream_som import __version__
from stream_som.engine.engine import Engine
from stream_som.engine.figures import Figures
from stream_som.logs.requests import Skip
from stream_som.service.status import Status

_EVENTS = {
    "assignments": "Assignments published.",
    "evictions": "Assigned visitors forgotten, by age or at the cap.",
    "commits": "Transactions or batches committed.",
    "recoveries": "Times that the clients and the state were dropped after a failure.",
    "save_failures": "Times that a snapshot could not be saved.",
    "input_gaps": "Times that input was found to be lost before it was read.",
    "drift_alarms": "Times that the quantization error rose.",
}
_BY_SEGMENT = {
    "views": "Page views that left their visitor in the segment.",
    "switches": "Visitors who came to the segment from another.",
    "conversions": "Goals reached by visitors who held the segment.",
}
_UNUSED_BELOW = 0.01  # of a fair share of recent views

Samples = float | Mapping[Any, Any]  # by label values


def registry_of(*collectors: Collector) -> CollectorRegistry:
    registry = CollectorRegistry()
    for collector in (ProcessCollector(registry=None), *collectors):
        registry.register(collector)
    return registry


def registry_for(status: Status) -> CollectorRegistry:
    return registry_of(_Collector(status))


def family(name: str, text: str, samples: Samples, labels: Sequence[str] = ()) -> Metric:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    metric = kind(f"stream_som_{name}", text, labels=labels)
    for values, value in samples.items() if isinstance(samples, Mapping) else [((), samples)]:
        metric.add_metric(values, float(value))
    return metric


def without_created(histogram: Histogram) -> Iterator[Metric]:
    for metric in histogram.collect():
        metric.samples = [each for each in metric.samples if not each.name.endswith("_created")]
        yield metric


class _Collector:
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterable[Metric]:
        with self._status.holding(seconds=3) as engine:
            model = [*_model(engine)] if engine else []
        return [*_service(self._status), *model]


def _service(status: Status) -> Iterator[Metric]:
    lines = status.lines
    skips = {(skip.name.lower(),): lines[skip] for skip in Skip if skip}
    yield family("build_info", "The running version.", {(__version__,): 1}, ["version"])
    yield family("ready", "1 if /readyz answers 200.", not status.unready)
    yield family("map_owner", "1 on the instance that holds the map.", status.owns_map)
    yield family("loop_age_seconds", "Time since the last progress.", status.loop_age)
    yield family("lines_total", "Log lines counted.", lines.sum())
    yield family("page_views_total", "Lines that were page views.", lines[Skip.NONE])
    yield family("skipped_lines_total", "Lines that were not page views.", skips, ["reason"])
    for event, text in _EVENTS.items():
        yield family(f"{event}_total", text, status.events[event])
    lag = {(source,): behind for source, behind in status.lag.items()}
    text = "Messages not yet read from the input or views topic, or bytes from the followed file."
    yield family("consumer_lag", text, lag, ["source"])
    yield from without_created(status.delay)
    if not status.owns_map:
        return
    yield family("snapshot_timestamp_seconds", "When state was last saved.", status.snapshot_time)
    yield family("snapshot_size_bytes", "Size of the last snapshot.", status.snapshot_bytes)
    yield family("unsaved_lines", "Lines counted since the last snapshot.", status.unsaved_lines)
    for name, text in _BY_SEGMENT.items():
        labels = ["segment", "goal"] if name == "conversions" else ["segment"]
        counts = {
            (str(segment), goal)[: len(labels)]: count
            for (kind, segment, goal), count in status.by_segment.items()
            if kind == name
        }
        yield family(f"segment_{name}_total", text, counts, labels)


def _model(engine: Engine) -> Iterator[Metric]:
    figures, settings = engine.figures, engine.settings.map
    phase = "converging" if figures.rate <= settings.rate_floor else "adapting"
    now = phase if figures.ordered else "warming_up"
    phases = {(name,): name == now for name in ("warming_up", "converging", "adapting")}
    progress = min(figures.learned / settings.warmup, 1.0)
    yield family("visitors", "Visitors held.", figures.visitors)
    yield family("phase", "1 for the phase that the map is in.", phases, ["phase"])
    yield family("warmup_progress_ratio", "How much of the warm-up is done.", progress)
    yield family("learning_rate", "The map's learning rate.", figures.rate)
    yield family("radius", "The neighbourhood's radius, in cells.", figures.radius)
    yield family("sections", "Sections in use.", figures.sections)
    if figures.errors:
        quantization, topographic = figures.errors
        yield family("quantization_error", "Mean distance from a view to its cell.", quantization)
        text = "Share of views whose two best cells do not touch."
        yield family("topographic_error_ratio", text, topographic)
    yield from _cells(figures)
    yield from _segments(figures)


def _cells(figures: Figures) -> Iterator[Metric]:
    if not figures.ordered:
        return
    lattice, hits = figures.lattice, figures.cell_hits
    # Grafana lays out the grid in the order of these labels, so they are padded.
    places = [(f"{r:02}", f"{c:02}") for r in range(lattice.rows) for c in range(lattice.cols)]
    yield family("cells", "Cells of the map.", lattice.cells)
    unused = np.sum(hits < _UNUSED_BELOW * hits.mean())
    yield family("unused_cells", "Cells with almost no recent views.", unused)
    for name, text, values in (
        ("cell_hits", "Recent page views in the cell, fading.", hits),
        ("cell_u_matrix", "Mean distance to neighbouring cells.", figures.u_matrix),
        ("cell_segment", "The id of the cell's segment.", figures.segment_of_cell),
    ):
        yield family(name, text, dict(zip(places, values, strict=True)), ["row", "col"])


def _segments(figures: Figures) -> Iterator[Metric]:
    segments = figures.segments
    names = {(str(segment.id), segment.name): 1 for segment in segments}
    visitors = {(str(segment.id),): segment.visitors for segment in segments}
    yield family("segment_info", "The name of each live segment.", names, ["segment", "name"])
    yield family("segment_visitors", "Visitors who hold the segment.", visitors, ["segment"])
