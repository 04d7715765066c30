"""The table in docs/performance.md, which is the only record of the results."""

import re
import statistics
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs" / "performance.md"
HEADER = [
    "| workload | ratio | target | ours, s | first call, s | fastest peer, s | accuracy, ours / peer | peak MB, both |",
    "| --- | --- | --- | --- | --- | --- | --- | --- |",
]
_SECTION = re.compile(r"(<!-- results -->\n)(.*?)(<!-- end of results -->)", re.DOTALL)


def row(outcome):
    ours, peer = outcome["ours"], outcome["peers"].get(outcome["fastest"])
    sides = [ours, peer] if peer else [ours]
    ratio, rival = "none", f"none was accurate within {outcome['cap']:g} s"
    if peer:
        value = peer["seconds"] / ours["seconds"]
        ratio = f"{value:.1f}x" + " (missed)" * (value < outcome["target"])
        rival = f"{outcome['fastest']} {peer['seconds']:.3g}"
    cells = [
        outcome["name"],
        ratio if outcome["accurate"] else "less accurate",
        f"{outcome['target']:g}x",
        f"{ours['seconds']:.3g}",
        f"{ours['first']:.2g}",
        rival,
        f"{outcome['measure']} "
        + " / ".join(f"{side['loss']:.4g}" if abs(side["loss"]) > 1e-4 else f"{side['loss']:.1g}" for side in sides),
        " / ".join("-" if side["peak"] is None else f"{side['peak']:.0f}" for side in sides),
    ]
    return f"| {' | '.join(cells)} |"


def mean_line(rows):
    """Taken from the two times, so that a row marked less accurate still weighs on the mean."""
    times = [line.split(" | ")[3:6:2] for line in rows]
    ratios = [float(peer.split()[-1]) / float(ours) for ours, peer in times if not peer.startswith("none")]
    return f"Geometric mean of {len(ratios)} ratios: **{statistics.geometric_mean(ratios):.1f}x**." if ratios else ""


def write(new_rows, order):
    """Replace the rows that were run, and keep the others."""
    page = PAGE.read_text(encoding="utf-8")
    old_rows = [line for line in _SECTION.search(page)[2].splitlines() if line.startswith("| ")]
    by_name = {line[2:].split(" | ")[0]: line for line in [*old_rows, *new_rows]}
    rows = [by_name[name] for name in order if name in by_name]
    section = "\n".join([*HEADER, *rows, "", mean_line(rows), ""])
    PAGE.write_text(_SECTION.sub(lambda found: found[1] + section + found[3], page), encoding="utf-8")
