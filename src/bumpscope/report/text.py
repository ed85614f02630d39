"""A summary as text for the terminal."""

from collections.abc import Sequence

from bumpscope.summary import Summary


def as_text(summary: Summary) -> str:
    parts = [f"{summary.title}\n{summary.verdict}", _columns(list(summary.facts.items()))]
    parts += [f"{table.title}\n{_columns([table.header, *table.rows])}" for table in summary.tables]
    parts.append("\n".join(f"Note: {note}" for note in summary.notes))
    return "\n\n".join(part for part in parts if part)


def _columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    return "\n".join(f"  {line}".rstrip() for line in lines)
