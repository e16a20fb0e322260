"""A table as Markdown, LaTeX or CSV, in each of which text stays text."""

import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from plots.text import visible, write_csv


class Grid(NamedTuple):
    heads: list[str]
    lines: list[list[str]]
    names: int  # how many columns, from the left, name the rows
    notes: list[str]


# An underscore within a word means nothing, and nor does a bracket that opens no link.
_MARKDOWN = re.compile(r"[\\`*<>|&$~#]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|:(?=//)")
_LATEX = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "–": "--",
    "—": "---",
    "…": r"\dots{}",
    "±": r"$\pm$",
    "×": r"$\times$",
    "†": r"$^\dagger$",
}
_LIGATURE = re.compile(r"([-',])(?=\1)")
_PDFLATEX_LACKS = re.compile(r"[^ -~À-ÏÑ-Ýß-ïñ-ýÿ–—…±†‘’“”]+")


def markdown(grid: Grid) -> str:
    def escaped(text: str) -> str:
        return _MARKDOWN.sub(lambda found: "\\" + found[0], visible(text))

    cells = [list(map(escaped, line)) for line in (grid.heads, *grid.lines)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["-" * width for width in widths]
    lines = (map(str.ljust, line, widths) for line in (cells[0], rule, *cells[1:]))
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return table + f"\n{escaped(' '.join(grid.notes))}\n" * bool(grid.notes)


def latex(grid: Grid) -> str:
    """It needs the package booktabs alone."""

    def line(cells: Sequence[str]) -> str:
        return "    " + " & ".join(map(_tex, cells)) + r" \\"

    lines = [
        r"% \usepackage{booktabs}",
        r"\begin{table}",
        r"  \centering\small",
        *[rf"  \caption{{{_tex(' '.join(grid.notes))}}}"] * bool(grid.notes),
        rf"  \begin{{tabular}}{{{'l' * grid.names}{'r' * (len(grid.heads) - grid.names)}}}",
        r"    \toprule",
        line(grid.heads),
        r"    \midrule",
        *map(line, grid.lines),
        r"    \bottomrule",
        r"  \end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _tex(text: str) -> str:
    """XeLaTeX and LuaLaTeX get every character. pdfLaTeX gets the codes of those that it lacks."""

    def either(found: re.Match[str]) -> str:
        codes = " ".join(f"U+{ord(char):04X}" for char in found[0])
        return rf"\ifdefined\Umathchar {found[0]}\else({codes})\fi{{}}"

    apart = _LIGATURE.split(visible(text))
    escaped = ("".join(_LATEX.get(char, char) for char in part) for part in apart)
    joined = "".join(part + "{}" * (index % 2) for index, part in enumerate(escaped))
    guard = "{}" * text.lstrip().startswith(("[", "*"))  # or they are options of the line's end
    return guard + _PDFLATEX_LACKS.sub(either, joined)


def csv(records: Sequence[Mapping[str, Any]]) -> str:
    out = io.StringIO()
    write_csv(out, list({name: None for record in records for name in record}), records)
    return out.getvalue()
