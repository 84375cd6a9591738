"""MkDocs hooks: the README as the home page, the examples as files, and the docstrings."""

from pathlib import Path

from mkdocs.structure.files import File

import condquad

ROOT = Path(__file__).parent.parent


def on_files(files, config):
    for source, name in {"README.md": "index.md", "CHANGELOG.md": "CHANGELOG.md"}.items():
        content = (ROOT / source).read_text("utf-8").replace("](docs/", "](")
        files.append(File.generated(config, name, content=content))
    for path in [ROOT / "LICENSE", ROOT / "CITATION.cff", *(ROOT / "examples").rglob("*.*")]:
        if "__pycache__" not in path.parts:
            name = path.relative_to(ROOT).as_posix()
            files.append(File.generated(config, name, abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "reference.md":
        names = (name for name in sorted(condquad.__all__, key=str.lower) if name[0] != "_")
        markdown += "\n## Every argument\n" + "".join(f"\n::: condquad.{name}\n" for name in names)
    return markdown.replace("../examples/", "examples/").replace("../README.md", "index.md")
