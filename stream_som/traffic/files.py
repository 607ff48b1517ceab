"""Tells files from pages by their names."""

import re
from collections.abc import Iterable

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
_ABOUT_A_LIBRARY = re.compile(
    r"(?:/[a-z\d]+(?:[-_][a-z]+){3,}|/(?:wiki|tags?|topics?|categor(?:y|ies))/\w+)\.js$"
)
"""A sentence or a subject that ends in a name such as Node.js."""
_HANDLERS = ("resource.axd", "trace.axd", "elmah.axd")  # ASP.NET's own; other .axd are pages


class FileTypes:
    """`pages` are the endings that the settings keep as pages.

    >>> is_file = FileTypes(["html"]).is_file
    >>> [is_file(path) for path in ("/js/app.js", "/blog/whats-new-in-node.js", "/a.html")]
    [True, False, False]
    """

    def __init__(self, pages: Iterable[str]) -> None:
        self.pages = frozenset(ending.lower().lstrip(".") for ending in pages)
        self._files = frozenset(_FILE_TYPES.split()) - self.pages

    def is_file(self, path: str) -> bool:
        """Takes a clean path in small letters."""
        ending = path.rpartition(".")[2]
        if ending not in self._files:
            return path.endswith(_HANDLERS)
        return (
            ending != "js" or not _ABOUT_A_LIBRARY.search(path) or bool(_SCRIPT_FOLDER.search(path))
        )
