"""The manual's pages and their blocks, and a reader who types them."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [page.relative_to(ROOT).as_posix() for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])]
FENCED = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def text(page):
    return (ROOT / page).read_text(encoding="utf-8")


def blocks(page, language):
    return [block for own, block in FENCED.findall(text(page)) if own == language]


def lines(page):
    """The commands of a page's shell blocks, without their comments."""
    typed = (shlex.split(line, comments=True) for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.join(words) for words in typed if words]


def shell(line, folder, answer="", **variables):
    """Type a line in a folder, with this Python's commands on the path, and return what it prints."""
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"} | variables
    done = subprocess.run(line, shell=True, cwd=folder, env=environment, input=answer, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout
