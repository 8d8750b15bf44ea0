"""Print a pin at each lower bound in pyproject.toml."""

import itertools
import re
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for_users = [extras[name] for name in extras.keys() - {"bench", "dev", "docs"}]
for requirement in itertools.chain(project["dependencies"], *for_users):
    if bound := re.fullmatch(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", requirement):
        print(f"{bound[1]}=={bound[2]}.*")
