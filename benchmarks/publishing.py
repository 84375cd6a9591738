"""Putting tables and figures into the docs, so that no figure is copied by hand."""

import re
import sys
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).parent.parent / "docs"
matplotlib.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})


def short(value, digits=2):
    """130, and not 1.3e+02."""
    return f"{float(f'{value:.{digits}g}'):g}"


def table(header, rows):
    """Markdown."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def yes_or_no(fact):
    return "yes" if fact else "no"


def publish(name, text, seeds=None):
    """Print the text, and put it between the comments of this name, if a page has them."""
    if seeds is not None:
        command = f"python -m {sys.modules['__main__'].__spec__.name}"
        text += f"\n\nSeeds: {seeds}. From `{command}`."
    block = f"<!-- {name} -->\n{text}\n<!-- /{name} -->"
    print(block, end="\n\n", flush=True)
    pattern = re.compile(f"<!-- {name} -->.*?<!-- /{name} -->", re.DOTALL)
    for page in [DOCS.parent / "README.md", *DOCS.rglob("*.md")]:
        if pattern.search(old := page.read_text("utf-8")):
            page.write_text(pattern.sub(lambda _: block, old), "utf-8")
            return


def panels(columns, rows=1, size=(3.0, 2.9)):
    figure = Figure(figsize=(size[0] * columns, size[1] * rows + 0.4), layout="constrained")
    return figure.subplots(rows, columns, squeeze=False).ravel()


def save(axes, name):
    """With one legend for all panels."""
    entries = {}
    for ax in axes:
        entries |= {
            label: line for line, label in zip(*ax.get_legend_handles_labels(), strict=True)
        }
    figure = axes[0].figure
    columns = len(entries) if len(entries) <= 5 else 4
    figure.legend(
        entries.values(), entries, loc="outside lower center", ncols=columns, frameon=False
    )
    figure.savefig(DOCS / "figures" / f"{name}.png", dpi=110)
