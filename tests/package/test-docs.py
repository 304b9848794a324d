#!/usr/bin/env python3
# SPDX-License-Identifier: LGPL-2.1-or-later
"""Checks the links and anchors of the Markdown pages, and the pages that other files name."""
import re
import unittest
from collections.abc import Iterator
from pathlib import Path

TOP = Path(__file__).resolve().parents[2]
DOCS = TOP / "docs"
SOURCE_FOLDERS = ("agent", "base", "cli", "contrib", "dbus", "docs", "hooks", "packaging", "policy", "sim", "tests",
                  "weigher")
FILES = [TOP / "README.md", TOP / "dev",
         *(path for folder in SOURCE_FOLDERS for path in (TOP / folder).rglob("*") if path.is_file())]
PAGES = [path for path in FILES if path.suffix == ".md"]


def prose(page: Path) -> str:
    """The page without its fenced code, in which a shell comment would look like a heading."""
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def anchors(page: Path) -> set[str]:
    """The anchors that GitHub and GitLab give the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page: Path) -> Iterator[tuple[Path, str]]:
    """The file and the anchor, which may be empty, of each relative link."""
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", prose(page)):
        yield (page.parent / name).resolve() if name else page, anchor


def installed() -> set[Path]:
    """The files of dist_doc_DATA in Makefile.am."""
    makefile = (TOP / "Makefile.am").read_text(encoding="utf-8").replace("\\\n", " ")
    return {TOP / name for name in re.findall(r"(?m)^dist_doc_DATA =(.*)", makefile)[0].split()}


class Docs(unittest.TestCase):
    def test_every_link_leads_to_a_file_and_a_heading(self) -> None:
        for page in PAGES:
            for target, anchor in links(page):
                with self.subTest(page=page, target=target, anchor=anchor):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors(target))

    def test_the_manual_is_installed_and_its_index_lists_every_page(self) -> None:
        manual = set(DOCS.glob("*.md")) - {DOCS / "contributing.md"}
        self.assertEqual(manual, installed() & set(PAGES))
        self.assertEqual(manual - {DOCS / "README.md"}, {target for target, _ in links(DOCS / "README.md")})

    def test_installed_pages_link_only_to_installed_files(self) -> None:
        for page in installed() & set(PAGES):
            with self.subTest(page=page):
                self.assertEqual({target for target, _ in links(page)} - installed(), set())

    def test_pages_that_comments_and_messages_name_exist(self) -> None:
        for path in FILES:
            for name in re.findall(rb"\bdocs/[\w/-]+\.(?:md|png|svg)", path.read_bytes()):
                with self.subTest(path=path, name=name):
                    self.assertTrue((TOP / name.decode()).exists())


if __name__ == "__main__":
    unittest.main()
