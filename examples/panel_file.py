"""Read a revenue table as people keep it: Parquet, or CSV in a spreadsheet's dialect."""

import contextlib
import csv
import re
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

COLUMNS = ("entity", "date", "target")
BLANKS = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
# Without comments, or an entity called #7 would vanish. A title or a footer has fewer cells.
CSV_OPTIONS = {
    "header": False,
    "all_varchar": True,
    "sample_size": -1,
    "comment": "",
    "null_padding": True,
}
# A locale for each way to write a number.
NUMBER_STYLES = {"1,234.5": "en", "1.234,5": "de", "1 234,5": "fr"}


def read_panel(path, date_format=None, names=COLUMNS):
    """The columns `names`, as entity, date and target."""
    is_parquet = path.suffix.lower() in (".parquet", ".pq") or path.is_dir()
    table = pd.read_parquet(path) if is_parquet else read_text(path, names)
    found = [str(name).strip().lower() for name in table.columns]
    if any(found.count(name.lower()) != 1 for name in names):
        raise ValueError(
            f"{path} needs the columns {list(names)}, but has {list(table.columns)}. Name yours "
            "with --entity, --date and --target."
        )
    table = table.iloc[:, [found.index(name.lower()) for name in names]].set_axis(COLUMNS, axis=1)
    table = table.dropna(how="all")
    table = table if is_parquet else without_footer(table)
    return table.assign(date=read_dates(table.date, date_format), target=read_numbers(table.target))


def without_footer(table):
    """Totals and notes under the table lack a date or an amount, and name none of its entities."""
    is_entity = table.entity.isin(table.dropna().entity)
    footer = (~is_entity)[::-1].cummin()[::-1] & is_entity.any()
    if footer.any():
        print(f"Left out the lines under the table: {table.entity[footer].tolist()}")
    return table[~footer]


def read_text(path, names):
    """Every cell as text, so that the entities 007 and NA stay what they are."""
    import duckdb
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    # DuckDB finds the separator and the quotes.
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "panel.csv")
        copy.write_text("\n".join(filter(str.strip, text.splitlines())), encoding="utf-8")
        try:
            table = duckdb.read_csv(str(copy), **CSV_OPTIONS).df()
        except duckdb.Error as error:
            raise csv.Error(f"{path} is not a table: {error}") from None
    table = table.apply(lambda column: column.astype("string").str.strip()).replace("", None)
    if table.empty:
        raise ValueError(f"{path} is empty.")
    # The header is the row that names most of the columns.
    wanted = [name.lower() for name in names]
    header = table[:50].apply(lambda column: column.str.lower().isin(wanted)).sum(axis=1).argmax()
    return table[header + 1 :].set_axis(list(table.iloc[header]), axis=1).reset_index(drop=True)


def read_numbers(values):
    if pd.api.types.is_numeric_dtype(values):
        return values
    from babel.numbers import NumberFormatError, parse_decimal

    def parse(text, locale):
        # Babel lets a decimal point pass in French, where it would fit every reading.
        if locale == "fr" and "." in str(text):
            return np.nan
        with contextlib.suppress(NumberFormatError):
            text = re.sub(r"\s", "\N{NARROW NO-BREAK SPACE}", str(text))
            return float(parse_decimal(text.replace("\N{MINUS SIGN}", "-"), locale, strict=True))
        return np.nan

    values = values.mask(values.isin(BLANKS))
    texts = values.dropna().unique()
    readings = {
        style: values.map(dict(zip(texts, (parse(t, locale) for t in texts), strict=True))).astype(
            float
        )
        for style, locale in NUMBER_STYLES.items()
    }
    return the_one_reading(values, readings, "Write numbers as 1234.5, with no currency sign")


def read_dates(values, date_format):
    if not pd.api.types.is_string_dtype(values) and not pd.api.types.is_integer_dtype(values):
        return pd.to_datetime(values)
    values = values.astype("string")
    with warnings.catch_warnings(action="ignore"):
        texts = values.dropna().drop_duplicates()[:500]
        guesses = {
            pd.tseries.api.guess_datetime_format(t, first) for t in texts for first in (False, True)
        }
    # Nobody writes the year, the day and then the month.
    formats = (
        [date_format]
        if date_format
        else sorted(g for g in guesses if g and not re.match("%Y.?%d", g))
    )
    formats += [] if date_format else ["ISO8601", "%d-%b-%y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y"]
    readings = {f: pd.to_datetime(values, format=f, errors="coerce") for f in formats}
    # The first days of the months, read the wrong way round, are the first days of each January.
    whole = {f: dates for f, dates in readings.items() if dates.count() == values.count()}
    regular = {f: dates for f, dates in whole.items() if is_regular(dates)}
    return the_one_reading(
        values, regular or readings, "Write dates as 2024-01-31, or pass --date-format"
    )


def is_regular(dates):
    gaps = dates.drop_duplicates().sort_values().diff().dropna()
    return gaps.empty or gaps.max() <= 100 * gaps.median()


def the_one_reading(values, readings, advice):
    """The reading that explains every value, if those that do so agree."""
    name, best = max(readings.items(), key=lambda item: item[1].count())
    if (unread := values[best.isna() & values.notna()]).size:
        where = f"{unread.iloc[0]!r} in data row {unread.index[0] + 1}"
        advice += ". Remove a footer first" if unread.index[-1] == values.index[-1] else ""
        raise ValueError(f"Cannot read {len(unread)} {values.name}(s), such as {where}. {advice}.")
    for other_name, other in readings.items():
        if other.count() == best.count() and (differ := values.notna() & (other != best)).any():
            row = differ.idxmax()
            raise ValueError(
                f"{values[row]!r} in data row {row + 1} is ambiguous: it is {best[row]} as {name} "
                f"and {other[row]} as {other_name}, and no other row settles it. {advice}."
            )
    return best
