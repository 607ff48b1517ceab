"""Finishes the times that the kernel cannot: those in a zone, or in a format of the user's."""

from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som.errors import UserError
from stream_som.logs.requests import ABSENT, LAST_TIME, LINE, TIME, Requests, Skip

_LONGER_THAN_ANY_GAP = 2 * 86_400  # Samoa once skipped a whole day


class LocalTimes:
    def __init__(self, zone: str, time_format: str) -> None:
        try:
            self._zone = zone if zone == "UTC" else ZoneInfo(zone).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise UserError(f"logs.timezone: {zone!r} is not a zone such as Europe/Paris") from None
        # Polars passes over a zone's name. Where no zone is set, only UTC may be passed over.
        self._format = time_format.replace("%Z", "UTC") if zone == "UTC" else time_format
        if time_format:
            try:
                self._parse(pl.Series(["0"]))
            except pl.exceptions.PolarsError as error:
                reason = str(error).splitlines()[0]
                raise UserError(f"logs.time_format: cannot use {time_format!r}: {reason}") from None

    def finish(self, requests: Requests) -> None:
        if self._format:
            self._apply_format(requests)
        if self._zone != "UTC":
            facts = requests.facts
            local = np.flatnonzero(
                requests.readable & ~facts["zoned"] & (facts["time"] < LAST_TIME)
            )
            facts["time"][local] = np.maximum(self._in_utc(facts["time"][local]), 0)

    def _parse(self, stamps: pl.Series) -> pl.Series:
        stamps = stamps.str.replace("GMT", "UTC") if "UTC" in self._format else stamps
        return stamps.str.to_datetime(self._format, time_unit="ms", strict=False)

    def _apply_format(self, requests: Requests) -> None:
        """The user's format comes first. A time that fits neither it nor ours is unreadable."""
        facts, rows = requests.facts, np.flatnonzero(requests.readable)
        moments = self._parse(requests.column(TIME, rows).series())
        seconds = moments.dt.epoch("s").fill_null(-1).to_numpy()
        fits = seconds >= 0
        facts["time"][rows[fits]], facts["timed"][rows[fits]] = seconds[fits], True
        facts["zoned"][rows[fits]] = moments.dtype.time_zone is not None  # type: ignore[attr-defined]
        failed = rows[~facts["timed"][rows]]
        starts = requests.spans[failed, :, 0]
        facts["failure_column"][failed] = starts[:, TIME] - starts[:, LINE] + 1
        facts["skip"][failed] = Skip.UNREADABLE
        requests.spans[failed, LINE + 1 :] = ABSENT

    def _in_utc(self, local: Array) -> Array:
        """A time that the clocks repeated is the first, and one that they skipped keeps the
        offset from before the change.
        """

        def converted(back: int) -> pl.Series:
            naive = pl.Series((local - back) * 1000).cast(pl.Datetime("ms"))
            zoned = naive.dt.replace_time_zone(
                self._zone, ambiguous="earliest", non_existent="null"
            )
            return zoned.dt.epoch("s") + back

        seconds = converted(0)
        if seconds.has_nulls():
            seconds = seconds.fill_null(converted(_LONGER_THAN_ANY_GAP))
        return seconds.to_numpy()
