"""Lines of results to a file or to standard output."""

import re
import sys
from collections.abc import Iterable
from pathlib import Path

from fisherline.analysis.text_table import printable
from fisherline.store.atomic import atomic_output


def write_lines(batches: Iterable[list[str]], path: Path | None) -> None:
    """To a file that appears only when whole, or else to standard output as each batch is ready."""
    texts = ("\n".join(lines) + "\n" for lines in batches if lines)
    if path is not None:
        with atomic_output(path) as stream:
            stream.writelines(text.encode(errors="backslashreplace") for text in texts)
        return
    for text in texts:
        sys.stdout.write(re.sub(r"[^\t\n]+", lambda run: printable(run[0]), text) if sys.stdout.isatty() else text)
        sys.stdout.flush()
