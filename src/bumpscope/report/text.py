"""A summary as text for the terminal."""

from collections.abc import Sequence

from bumpscope.summary import Summary, printable


def as_text(summary: Summary) -> str:
    parts = [[summary.title, summary.verdict], _columns(list(summary.facts.items()))]
    parts += [[table.title, *_columns([table.header, *table.rows])] for table in summary.tables]
    parts.append([f"Note: {note}" for note in dict.fromkeys(summary.notes)])
    return "\n\n".join("\n".join(map(printable, lines)) for lines in parts if lines)


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [f"  {'  '.join(map(str.ljust, row, widths))}".rstrip() for row in rows]
