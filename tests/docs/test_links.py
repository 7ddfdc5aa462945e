"""Links between the pages lead somewhere, and the README lists every page."""

import re

import pytest
from pages import ROOT

README = ROOT / "README.md"
DOCS = sorted(ROOT.glob("docs/**/*.md"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def local_links(page):
    text = re.sub(r"`[^`]*`", "code", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", text) if "://" not in link]


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize(
    "page",
    [README, *DOCS, *sorted(ROOT.glob("examples/**/*.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_no_link_is_broken(page):
    assert [link for link in local_links(page) if not leads_somewhere(page, link)] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# `--a` flag\n[good](#--a-flag), [heading](page.md#b), [`file`](other.md)\n")
    assert [leads_somewhere(page, link) for link in local_links(page)] == [True, False, False]


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[[^]]+\]\((docs/[^)#]+)\)", README.read_text())
    assert sorted(ROOT / path for path in listed) == DOCS
