"""Finds the fenced samples of a Markdown page."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NOTES = {"given", "file", "global", "quotes", "slow", "needs"}

_PIECE = re.compile(
    r"^[ \t]*<!--\s*(?P<note>\w+)(?::(?P<value>.*?))?\s*-->\n"
    r"|^[ \t>]*(?P<fence>```+|~~~+)(?P<language>[^\n`]*)\n"
    r"(?:(?P<code>.*?)^[ \t]*(?P=fence)[ \t]*$)?",
    re.MULTILINE | re.DOTALL,
)


@dataclass
class Sample:
    page: Path
    line: int  # of the opening fence
    language: str
    code: str
    notes: dict

    @property
    def place(self):
        return f"{self.page.name}:{self.line}"

    @property
    def whole(self):
        return f"{self.notes['given']}\n{self.code}" if "given" in self.notes else self.code


def read_samples(page):
    text, notes, end = page.read_text(), {}, 0
    for piece in _PIECE.finditer(text):
        if text[end : piece.start()].strip():
            notes = {}
        end = piece.end()
        if piece["note"]:
            notes[piece["note"]] = textwrap.dedent(piece["value"] or "").strip()
            continue
        line = text.count("\n", 0, piece.start()) + 1
        code = textwrap.dedent(piece["code"] or "")
        sample = Sample(page, line, piece["language"].strip(), code, notes)
        assert piece["code"] is not None, f"{sample.place}: the fence is never closed"
        assert sample.language, f"{sample.place}: the fence has no language; output is `text`"
        assert set(notes) <= NOTES, f"{sample.place}: unknown notes {set(notes) - NOTES}"
        notes = {}
        yield sample
