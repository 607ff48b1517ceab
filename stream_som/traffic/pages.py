"""What a URL is: a page or not, a goal or not, and where it sits in the site."""

import csv
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import polars as pl

from stream_som._native.arrays import Array
from stream_som._native.column import join_lines, split_lines
from stream_som.errors import UserError
from stream_som.logs.requests import HOST, PATH, QUERY, Skip
from stream_som.settings import Settings
from stream_som.traffic.patterns import clean_paths, path_regex

# The bits of a page's code. The lowest byte is the reason to skip it.
GOALS_SHIFT, PROBE_BIT = 8, 1 << 16

TRAIL_MARK, NAMED_MARK, KEY_MARK = "\x01", "\x02", "?"

# A longer ending is mostly part of a page's name, as in /people/john.smith.
_EXTENSION = (
    r"\.([a-z][a-z0-9]{0,3}|\d[a-z]\w?|woff2|[psx]html|json[lp]|class|plist|ipynb|swift|patch"
    r"|webmanifest|geojson|parquet|torrent)$"
)
_PROBES = (
    r"/\.(env|git|aws|ssh|svn|ds_store)|/(wp-login|wp-config|xmlrpc|phpinfo|eval-stdin)\b"
    r"|/(phpmyadmin|phpunit|actuator|boaform|hnap1)\b|/etc/passwd|\.(sql|bak)$"
)


def clean_hosts(hosts: pl.Series) -> pl.Series:
    """Names without `www.` or a port. An address, or anything else that is no name, is blank."""
    name = r"^(?:www\.)?([a-z0-9_.-]{1,80}\.[a-z][a-z0-9-]{0,23})\.?(?::\d+)?$"
    distinct = hosts.unique()
    cleaned = distinct.str.to_lowercase().str.extract(name).fill_null("")
    return hosts.replace_strict(distinct, cleaned, return_dtype=pl.String)


class PageRules:
    """Judges new URLs for a `Memo`.

    A page's text is `host/path`. Where settings place it elsewhere in the site, `TRAIL_MARK` and
    that place follow. A place that a user has named starts with `NAMED_MARK`.
    """

    def __init__(self, settings: Settings) -> None:
        pages, sections = settings.pages, settings.sections
        self._query_keys = sections.query_keys
        self.fields = (HOST, PATH, QUERY) if self._query_keys else (HOST, PATH)
        self._extensions = [extension.lower().lstrip(".") for extension in pages.extensions]
        self._machine = path_regex(pages.machine_paths, "pages.machine_paths")
        self._excluded = path_regex(pages.exclude, "pages.exclude")
        self._goals = [path_regex([path], f"goals.{name}") for name, path in settings.goals.items()]
        self._rules = [
            (path_regex([pattern], "sections.rules"), name)
            for pattern, name in sections.rules.items()
        ]
        self._prefixes = [
            path_regex([prefix], "sections.ignore_prefixes") for prefix in sections.ignore_prefixes
        ]
        self._categories = (
            _read_categories(Path(sections.categories)) if sections.categories else {}
        )

    def __call__(self, keys: bytes) -> tuple[Array, bytes]:
        lines, width = split_lines(keys), len(self.fields)
        written = lines[1::width]
        hosts, paths = clean_hosts(lines.gather_every(width)), clean_paths(written)
        lowered = paths.str.to_lowercase()

        def matching(regex: str) -> Array:
            return lowered.str.contains(regex).to_numpy()

        places = paths
        for prefix in self._prefixes:
            places = places.str.replace(prefix, "/")
        excluded = matching(self._excluded) | places.str.contains(self._excluded).to_numpy()
        page = lowered.str.extract(_EXTENSION).is_in(self._extensions).fill_null(True)
        asset = ~(page | written.str.ends_with("/")).to_numpy()  # a folder's name may hold a dot
        codes = np.select(
            [excluded, asset, matching(self._machine)],
            [Skip.EXCLUDED, Skip.ASSET, Skip.MACHINE_PATH],
        )
        codes |= matching(_PROBES) * PROBE_BIT
        for bit, goal in enumerate(self._goals, GOALS_SHIFT):
            codes |= matching(goal).astype(np.int64) << bit
        queries = lines[2::width] if self._query_keys else None
        return codes, join_lines(self._texts(hosts, paths, places, queries))

    def _texts(
        self, hosts: pl.Series, paths: pl.Series, places: pl.Series, queries: pl.Series | None
    ) -> pl.Series:
        if not (self._query_keys or self._prefixes or self._rules or self._categories):
            return hosts + paths
        if queries is not None:
            kept = pl.Series([self._kept(query) for query in queries], dtype=pl.String)
            paths = paths + kept
            places = (places.str.strip_suffix("/") + kept).str.replace("^$", "/")
        names = [pl.when(paths.str.contains(regex)).then(pl.lit(n)) for regex, n in self._rules]
        if self._categories:
            listed = [self._categories.get(path) for path in paths]
            names.insert(0, pl.lit(pl.Series(listed, dtype=pl.String)))  # type: ignore[arg-type]
        place = pl.coalesce(*(NAMED_MARK + name for name in names), pl.lit(hosts + places))
        return pl.select(pl.lit(hosts + paths) + TRAIL_MARK + place).to_series()

    def _kept(self, query: str) -> str:
        values = dict(parse_qsl(query))
        pairs = (f"{key}={values[key]}" for key in self._query_keys if key in values)
        return "".join(f"/{KEY_MARK}{' '.join(pair.replace('/', ' ').split())}" for pair in pairs)


def _read_categories(path: Path) -> dict[str, str]:
    """A URL and its category on each row. Title and header rows, which hold no URL, are passed."""
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise UserError(f"sections.categories: cannot read {path} as UTF-8 text: {error}") from None
    sample = next((line for line in lines if _is_url(line.lstrip("\"' ,;\t"))), "")
    delimiter = max("\t;,", key=sample.rfind)
    urls, names = [], []
    for number, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
        cells = [" ".join(cell.split()) for cell in row if cell.strip()]
        if cells and _is_url(cells[0]) and len(cells) == 2:
            urls.append(urlsplit(cells[0]).path)
            names.append(cells[1])
        elif cells and (urls or _is_url(cells[0])):
            raise UserError(f"sections.categories: line {number} of {path} is not URL,category")
    if not urls:
        raise UserError(f"sections.categories: {path} has no row of the form /path,category")
    return dict(zip(clean_paths(pl.Series(urls)), names, strict=True))


def _is_url(text: str) -> bool:
    return text.startswith(("/", "http://", "https://"))
