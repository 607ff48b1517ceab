"""Tells files from pages by their names."""

import re
from collections.abc import Iterable

from stream_som.traffic.urls import rows_with

_FILE_TYPES = """
    apng avif bmp cur eps gif heic ico jfif jpe jpeg jpg jxl pbm pct pict png psd svg svgz tif tiff
    wbmp webp xbm xpm
    3gp aac aif aiff asf au avi flac flv m3u m3u8 m4a m4s m4v mid mkv mov mp2 mp3 mp4 mpd mpeg mpg
    oga ogg ogv opus qt ra ram rm srt swf ts vtt wav webm wma wmv glb gltf usdz
    cjs css htc js jsx less map mjs scss tsx vue wasm br eot otf ttf woff woff2
    csv doc docx epub ics ipynb kml kmz md mobi odp ods odt pdf pps ppt pptx ps rtf tex tsv txt vcf
    xls xlsx atom dat dtd geojson gpx json jsonl jsonp manifest mat nc opml parquet pbf plist rdf
    rss toml webmanifest xml xsd xsl yaml yml
    7z apk bin bz2 cab class crx deb dll dmg egg exe gem gz hqx img ipa iso jar msi pkg rar rpm sit
    tar tgz torrent war whl xpi xz z zip zst
    asc bak bat cer cfg conf crt db diff env ini key log old patch pem py rb sh sig sql swp tmp
    action ashx asmx asp aspx cfm cgi do htm html jsf jsp php pl shtml svc xhtml
"""
"""Endings that mark a file. Any other is part of a name, as in /authors/j.doe."""

_SCRIPT_FOLDER = re.compile(
    r"/(?:js|javascripts?|scripts?|assets|static|dist|build|bundles?|chunks|libs?|vendor|cdn"
    r"|node_modules|plugins|themes|_\w+)/"
)
_MAY_BE_A_PAGE = re.compile(
    r"(?i)(?:/[a-z0-9]+(?:[-_][a-z]+){3,}|/(?:wiki|tags?|topics?|categor(?:y|ies))/[a-z0-9]+)\.js$"
    r"|\.axd$"
)
"""A sentence or a subject that ends in a name such as Node.js, or an ASP.NET handler."""
_HANDLERS = ("resource.axd", "trace.axd", "elmah.axd")  # ASP.NET's own


class FileTypes:
    """`pages` are the endings that the settings keep as pages.

    >>> FileTypes(["html"]).files(["/js/app.JS", "/blog/whats-new-in-node.js", "/a.html"])
    [0]
    """

    def __init__(self, pages: Iterable[str]) -> None:
        pages = {ending.lower().lstrip(".") for ending in pages}
        self._page, self._file = _endings(pages), _endings({*_FILE_TYPES.split(), "axd"} - pages)

    def pages(self, paths: list[str]) -> list[int]:
        """Which clean paths have one of the endings of pages."""
        return rows_with(self._page, paths)

    def files(self, paths: list[str]) -> list[int]:
        """Which clean paths are files."""
        rows = rows_with(self._file, paths)
        pages = {rows[at] for at in rows_with(_MAY_BE_A_PAGE, [paths[row] for row in rows])}
        return [row for row in rows if row not in pages or _is_program(paths[row].lower())]


def _endings(endings: set[str]) -> re.Pattern[str]:
    return re.compile(rf"(?i)\.(?:{'|'.join(map(re.escape, sorted(endings))) or '/'})$")


def _is_program(path: str) -> bool:
    return path.endswith(_HANDLERS) if path.endswith(".axd") else bool(_SCRIPT_FOLDER.search(path))
