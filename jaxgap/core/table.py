"""Rows of text that print aligned in a terminal, and show as a table in a notebook."""

import dataclasses
import html
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Table:
    """A table without rows shows only its notes."""

    heading: Sequence[str]
    rows: Sequence[Sequence[str]]
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        lines = [self.heading, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        body = "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
        return "\n\n".join(filter(None, (body, "\n".join(self.notes))))

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(f"<tr>{tagged('td', row)}</tr>" for row in self.rows)
        head = f"<thead><tr>{tagged('th', self.heading)}</tr></thead>"
        table = f"<table>{head}<tbody>{body}</tbody></table>" if self.rows else ""
        # The class keeps a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{tagged("p", self.notes)}</div>'


class Tabular:
    """Anything that shows as its `tables`."""

    def tables(self) -> list[Table]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return "\n\n".join(filter(None, map(repr, self.tables())))

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in self.tables())
