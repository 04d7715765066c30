"""The manual's examples run and give what they claim, its links lead somewhere, and its references match the code.

A page's `python` and `sh` blocks run in order, in one folder. A block under the line `<!-- not run: WHY -->` does not.
"""

import ast
import contextlib
import io
import re
import shlex
import sys
from pathlib import Path

import pytest

from docs import reference
from fisherline.analysis.summary import json_ready
from tests.manual import samples

ROOT = Path(__file__).parents[2]
PAGES = {
    path.stem: (path, path.read_text(encoding="utf-8"))
    for path in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
}
BLOCK = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)


def examples(text):
    return [(language, code) for marked, language, code in BLOCK.findall(text) if not marked and language != "text"]


def rounded(value):
    if isinstance(value, list):
        return [rounded(item) for item in value]
    return round(value, 2) if isinstance(value, float) else value


def run_python(code, names):
    """An expression whose comment is a Python literal must equal it, to two decimals."""
    for statement in ast.parse(code).body:
        if not isinstance(statement, ast.Expr):
            exec(ast.unparse(statement), names)
            continue
        value = eval(ast.unparse(statement), names)
        comment = code.splitlines()[statement.end_lineno - 1].partition("  # ")[2]
        with contextlib.suppress(SyntaxError, ValueError):
            claimed = ast.literal_eval(comment)
            assert rounded(json_ready(value)) == json_ready(claimed), ast.unparse(statement)


def run_shell(code, cli, monkeypatch):
    """Each line is `[echo TEXT |] fisherline ...`, run in this process. It must print what a comment `-> TEXT` says."""
    for line in code.splitlines():
        words, piped = shlex.split(line, comments=True), ""
        if words[0] == "echo":
            piped, words = " ".join(words[1 : words.index("|")]) + "\n", words[words.index("|") + 1 :]
        assert words[0] == "fisherline", line
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped.encode()), encoding="utf-8"))
        assert line.partition("# -> ")[2] in cli(*words[1:]).out, line


@pytest.mark.filterwarnings("ignore::fisherline.DataWarning")
@pytest.mark.parametrize("page", [page for page, (_, text) in PAGES.items() if examples(text)])
def test_examples_run(page, cli, tmp_path, monkeypatch):
    blocks, names = examples(PAGES[page][1]), {}
    if page in ("neural", "translation"):
        pytest.importorskip("torch")
    samples.write_those_named("".join(code for _, code in blocks), tmp_path)
    for language, code in blocks:
        assert language in ("python", "sh")
        if language == "python":
            run_python(code, names)
        else:
            run_shell(code, cli, monkeypatch)


def test_a_false_claim_in_an_example_is_caught():
    run_python("[1 / 3, 'a']  # [0.33, 'a']\n1 + 1  # a remark", {})
    with pytest.raises(AssertionError):
        run_python("1 + 1  # 3", {})


def test_few_examples_escape_the_tests():
    marked = [block for _, text in PAGES.values() for block in BLOCK.findall(text) if block[0]]
    assert len(marked) <= 8
    assert [page for page, (_, text) in PAGES.items() if re.search("^    fisherline ", text, re.MULTILINE)] == []


def anchors(path):
    headings = re.findall(r"^#+ (.+)$", BLOCK.sub("", path.read_text(encoding="utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    path, text = PAGES[page]
    for name, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([^)]+))?\)", BLOCK.sub("", text)):
        target = path.parent / name if name else path
        assert target.exists(), name
        assert not anchor or anchor in anchors(target), f"{name}#{anchor}"


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES if page != "README" and f"{page}.md" not in PAGES["README"][1]] == []


@pytest.mark.parametrize("name", reference.PAGES)
def test_references_match_the_code(name):
    if name == "api.md":
        pytest.importorskip("torch")
    assert PAGES[Path(name).stem][1] == reference.PAGES[name](), "Run `python docs/reference.py`."


def test_every_flag_that_the_manual_names_exists():
    flag = re.compile(r"`(?:fisherline [^`]*?)?(--[a-zA-Z][\w-]*)")
    known = {"--help", "--version", *re.findall(r"--[\w-]+", PAGES["cli"][1])}
    pages = {page: text for page, (_, text) in PAGES.items() if not page.startswith("performance")}
    assert [(page, name) for page, text in pages.items() for name in flag.findall(text) if name not in known] == []
