"""A layout as a table with a cell for each element, drawn in a terminal or as SVG."""

import colorsys
import math
from html import escape
from typing import NamedTuple

import click

from tt_opt.analysis.shared_access import BANK_ROW_BYTES, WORD_BYTES
from tt_opt.layout import LinearLayout
from tt_opt.layout.gf2 import Span
from tt_opt.tools.layouts.costs import is_distributed, is_shared

_VECTOR_WRAP = 16  # A tensor of one dimension is drawn in rows of this many, or half as many.
_CHARACTER_PIXELS, _ROW_PIXELS = 7, 17


class Cell(NamedTuple):
    text: str
    colour: tuple[int, int, int]


class Picture(NamedTuple):
    legend: str
    row_labels: list[str]
    rows: list[list[Cell]]

    @property
    def cell_width(self) -> int:
        return max(len(str(len(self.rows[0]))), *(len(cell.text) for row in self.rows for cell in row))


def basis_lines(layout: LinearLayout) -> list[str]:
    """For each bit of each input, the coordinates that it selects."""
    listed = {name: [list(layout.coords(base)) for base in bases] for name, bases in layout.inputs.items() if bases}
    return [f"{name:<8} = {bases}" for name, bases in listed.items()]


def picture_of(layout: LinearLayout, element_bytes: int, max_rows: int, max_columns: int) -> Picture:
    size = math.prod(layout.shape)
    wrap = _VECTOR_WRAP if max_columns >= _VECTOR_WRAP else _VECTOR_WRAP // 2
    width = layout.shape[-1] if len(layout.shape) > 1 else min(size, wrap)
    starts, columns = range(0, size, width)[:max_rows], range(min(width, max_columns))
    places = Span(base for bases in layout.inputs.values() for base in bases)
    rows = [[_cell(layout, places, start + column, element_bytes) for column in columns] for start in starts]
    labels = [",".join(map(str, layout.coords(start)[:-1] or (start,))) for start in starts]
    legend = _legend(layout, places)
    if len(starts) * len(columns) < size:
        legend += f"; the first {len(starts)} rows and {len(columns)} columns are shown"
    return Picture(legend, labels, rows)


def _legend(layout: LinearLayout, places: Span) -> str:
    if is_shared(layout):
        return "each cell is offset/bank"
    if not is_distributed(layout):
        return f"each cell is {':'.join(name for name, bases in layout.inputs.items() if bases)}"
    copies = 1 << sum(map(len, layout.inputs.values())) - places.rank
    legend = "each cell is CTA.thread:register" if layout.block else "each cell is thread:register"
    return legend + (f", the first of {copies} threads that hold the element" if copies > 1 else "")


def _cell(layout: LinearLayout, places: Span, element: int, element_bytes: int) -> Cell:
    position, bits = {}, places.reduce(element)[1]
    for name, bases in layout.inputs.items():
        bits, position[name] = divmod(bits, 1 << len(bases))
    if is_shared(layout):
        bank = position["offset"] * element_bytes % BANK_ROW_BYTES // WORD_BYTES
        return Cell(f"{position['offset']}/{bank}", _colour(bank // 4, bank))
    if not is_distributed(layout):
        numbers = [number for name, number in position.items() if layout[name]]
        return Cell(":".join(map(str, numbers)), _colour(position.get("row", 0) // 32, position.get("col", 0)))
    thread = position["lane"] | position.get("warp", 0) << len(layout.lane)
    cta = f"{position['block']}." if layout.block else ""
    return Cell(f"{cta}T{thread}:{position.get('register', 0)}", _colour(position.get("warp", 0), thread.bit_count()))


def _colour(group: int, member: int) -> tuple[int, int, int]:
    """A hue for each warp or run of banks, in two shades that tell neighbours apart."""
    red, green, blue = colorsys.hls_to_rgb((0.58 + group * 0.382) % 1, 0.8 if member % 2 else 0.9, 0.7)
    return round(red * 255), round(green * 255), round(blue * 255)


def terminal_lines(picture: Picture, coloured: bool) -> list[str]:
    width, margin = picture.cell_width + 1, max(map(len, picture.row_labels))
    lines = [picture.legend, " " * margin + "".join(f"{column:>{width}}" for column in range(len(picture.rows[0])))]
    for label, row in zip(picture.row_labels, picture.rows):
        texts = [f"{cell.text:>{width}}" for cell in row]
        if coloured:
            texts = [click.style(text, fg=(0, 0, 0), bg=cell.colour) for text, cell in zip(texts, row)]
        lines.append(f"{label:>{margin}}{''.join(texts)}")
    return lines


def svg_of(parts: list[str | Picture]) -> str:
    """Lines of text and pictures, one below the other."""
    shapes, top, right = [], 0, 0

    def text(x: float, line: str, anchor: str = "middle") -> str:
        return f'<text x="{x:g}" y="{top + 12}" text-anchor="{anchor}">{escape(line)}</text>'

    for part in parts:
        line = part if isinstance(part, str) else part.legend
        shapes.append(text(4, line, "start"))
        top, right = top + _ROW_PIXELS, max(right, len(line) * _CHARACTER_PIXELS)
        if isinstance(part, str):
            continue
        width, margin = ((size + 1) * _CHARACTER_PIXELS for size in (part.cell_width, max(map(len, part.row_labels))))
        lefts = [margin + 4 + column * width for column in range(len(part.rows[0]))]
        shapes += [text(left + width / 2, str(column)) for column, left in enumerate(lefts)]
        for label, row in zip(part.row_labels, part.rows):
            top += _ROW_PIXELS
            shapes.append(text(margin, label, "end"))
            for left, cell in zip(lefts, row):
                size = f'width="{width - 1}" height="{_ROW_PIXELS - 1}"'
                shapes.append(f'<rect x="{left}" y="{top}" {size} fill="#{bytes(cell.colour).hex()}"/>')
                shapes.append(text(left + width / 2, cell.text))
        top, right = top + _ROW_PIXELS, max(right, lefts[-1] + width)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{right + 8}" height="{top + 4}" font-family="monospace" '
        f'font-size="11" xml:space="preserve"><rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>\n'
    )
