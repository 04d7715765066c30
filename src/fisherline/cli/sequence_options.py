"""What the commands on lines of text share."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperGroup

STANDARD_INPUT = Path("-")

Text = Annotated[
    Path, Argument(metavar="[TEXT]", help="A file of text; by default standard input.", show_default=False)
]
TextOutput = Annotated[Path | None, Option("--output", "-o", help="Where to write; by default standard output.")]
SavedModel = Annotated[Path, Option("--output", "-o", metavar="MODEL", help="Where to save the model.")]
Encoding = Annotated[str | None, Option(help="Such as utf-8, gbk or cp1252. Found if not given.")]
Tokenized = Annotated[
    bool | None, Option("--tokenized/--raw", help="Whether punctuation is split off already. Found if not given.")
]
Epochs = Annotated[int, Option(min=1, help="The perceptron's passes over the text.")]


class ApplyByDefault(TyperGroup):
    """A group in which the word `apply` may be left out."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        named = args[0] in (*self.commands, *ctx.help_option_names) if args else sys.stdin.isatty()
        return super().parse_args(ctx, args if named else ["apply", *args])
