"""A fit at a glance, as text and as HTML."""

import textwrap
from html import escape
from typing import NamedTuple

import pandas as pd


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


class Report(NamedTuple):
    """What was fitted, what was found, and whether to trust it."""

    title: str
    findings: list[str]
    table: pd.DataFrame
    verdict: str
    ok: bool

    def text(self) -> str:
        """For a terminal."""
        findings = "\n".join(textwrap.fill(line, 100) for line in self.findings)
        table = self.table.to_string(float_format=_number, max_rows=30, line_width=100)
        parts = (self.title, findings, table, textwrap.fill(self.verdict, 100))
        return "\n\n".join(part for part in parts if part)

    def html(self) -> str:
        """For a notebook. Users' names stay text."""
        findings = "".join(f"<li>{escape(line)}</li>" for line in self.findings)
        colour = "#009e73" if self.ok else "#d55e00"
        return (
            f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{escape(self.title)}</b></p>'
            f"<ul>{findings}</ul>{self.table.to_html(float_format=_number, max_rows=30, border=0)}"
            f'<p style="border-left: 4px solid {colour}; padding-left: 8px">'
            f"{escape(self.verdict)}</p></div>"
        )
