"""Tables as Markdown, and putting them into a page under their headings."""

import re
import shutil
from pathlib import Path

_printed: dict[str, str] = {}


def print_table(title: str, header, rows) -> None:
    lines = [header, ["---"] * len(header), *rows]
    _printed[title] = "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)
    print(f"\n### {title}\n\n{_printed[title]}", end="", flush=True)


def refresh(page: Path, figures: Path) -> None:
    """Replace each table that follows its heading, and each image that `figures` has."""
    text = page.read_text(encoding="utf-8")
    for title, table in _printed.items():
        text = re.sub(rf"(?<=### {re.escape(title)}\n\n)(\|.*\n)+", table, text)
    page.write_text(text, encoding="utf-8")
    for image in re.findall(r"\]\(((?:\.\./)?images/[\w-]+\.png)\)", text):
        if (drawn := figures / Path(image).name).exists():
            shutil.copy(drawn, page.parent / image)
