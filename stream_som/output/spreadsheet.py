"""Tables as CSV in which text from a log stays text."""

import polars as pl

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"


def as_csv(table: pl.DataFrame, *, header: bool = True, for_excel: bool = False) -> bytes:
    """Text that a spreadsheet would run as a formula gets a `'` before it.

    Excel reads UTF-8 only after a byte order mark, which `for_excel` puts before the header.

    >>> as_csv(pl.DataFrame({"name": ["=1+1"], "lift": [-2]})).decode().split()
    ['"name","lift"', '"\\'=1+1",-2']
    """
    names = pl.Series(table.columns).str.replace(_FORMULA, "'$1")
    inert = table.with_columns(pl.col(pl.String).str.replace(_FORMULA, "'$1"))
    inert.columns = names.to_list()
    return inert.write_csv(
        include_header=header,
        include_bom=header and for_excel,
        line_terminator="\r\n",
        quote_style="non_numeric",
        float_scientific=False,
    ).encode()
