"""Print every dependency in pyproject.toml, with those of the extras, pinned to its lowest allowed version."""

import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
requirements = chain(project["dependencies"], *project["optional-dependencies"].values())
print(*(requirement.replace(">=", "==") for requirement in requirements))
