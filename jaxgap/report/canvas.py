"""Panels, colours and legends that every figure shares."""

from collections.abc import Sequence
from typing import Any

from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#999999", "#000000")


def grid(rows: int, columns: int, height: float = 2.4) -> tuple[Figure, Any]:
    canvas = Figure(figsize=(max(3.3 * columns, 7.0), height * rows + 0.6), layout="constrained")
    axes = canvas.subplots(rows, columns, squeeze=False)
    for ax in axes.flat:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=8)
    return canvas, axes


def panels(titles: Sequence[str], columns: int = 4) -> tuple[Figure, list[Any]]:
    """One titled panel each, in rows of up to `columns`."""
    columns = min(len(titles), columns)
    canvas, axes = grid(-(-len(titles) // columns), columns)
    for ax in axes.flat[len(titles) :]:
        ax.set_visible(False)
    for ax, title in zip(axes.flat, titles, strict=False):
        ax.set_title(plain(title), fontsize=9)
    return canvas, list(axes.flat[: len(titles)])


def plain(text: str) -> str:
    """A user's name as Matplotlib will show it: short, and not read as mathematics."""
    text = text.encode(errors="replace").decode()
    return (text if len(text) <= 38 else f"{text[:14]}…{text[-19:]}").replace("$", r"\$")


def with_legend(canvas: Figure) -> Figure:
    entries = {
        label: handle
        for ax in canvas.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    canvas.legend(
        entries.values(),
        entries.keys(),
        loc="outside lower center",
        ncols=min(len(entries), 4),
        frameon=False,
        fontsize=8,
    )
    return canvas


def color_of(index: int) -> str:
    colors = *COLORS, "#7F3C8D", "#8C6D31", "#B5CF2F", "#1B3A6B", "#F4A6A0", "#7FD6C2"
    return colors[index % len(colors)]
