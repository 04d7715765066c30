"""Each family's table in docs/performance-wide.md."""

import re
import statistics
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "performance-wide.md"


def summary_line(entries):
    ratios = [float(found[1]) for text in entries.values() if (found := re.match(r"([\d.]+)(,|$)", text))]
    if not ratios:
        return ""
    mean = statistics.geometric_mean(max(ratio, 0.01) for ratio in ratios)
    return f"Geometric mean of {len(ratios)} ratios: **{mean:.1f}x**; {sum(r < 2 for r in ratios)} under 2x."


def table(entries):
    """Markdown, from text by (row, column)."""
    rows, columns = (list(dict.fromkeys(keys)) for keys in zip(*entries, strict=True))
    lines = [["", *columns], ["---"] * (len(columns) + 1)]
    lines += [[row, *(entries.get((row, column), "") for column in columns)] for row in rows]
    return "\n".join([*(f"| {' | '.join(line)} |" for line in lines), "", summary_line(entries), ""])


def _entries(section):
    lines = [[text.strip() for text in line[1:-1].split("|")] for line in section.splitlines() if line.startswith("|")]
    return {(line[0], column): text for line in lines[2:] for column, text in zip(lines[0], line, strict=True)}


def write(family, title, entries, order):
    """Replace the cells that were run, and keep the others. A new family goes to the end of the page."""
    page = PAGE.read_text(encoding="utf-8")
    start, end = f"<!-- {family} -->\n", f"<!-- end of {family} -->\n"
    if start not in page:
        page += f"\n## {title}\n\n{start}{end}"
    before, rest = page.split(start)
    old, after = rest.split(end)
    known = _entries(old) | entries
    section = table({key: known[key] for key in order if known.get(key)})
    PAGE.write_text(before + start + section + end + after, encoding="utf-8")
