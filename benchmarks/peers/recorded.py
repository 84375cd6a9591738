"""Peers' errors that are dear to measure. Delete an entry of recorded.json to measure it again.

The entry for the two-stage method's published code has no script.
"""

import json
from pathlib import Path

FILE = Path(__file__).with_suffix(".json")


def entry(name):
    return json.loads(FILE.read_text())[name]


def measured(name, measure, seeds):
    """The stored errors and their number of seeds. If there are none, `measure(range(seeds))`."""
    kept = json.loads(FILE.read_text())
    if name not in kept:
        kept[name] = {"seeds": seeds, "errors": measure(range(seeds))}
        lines = (f" {json.dumps(key)}: {json.dumps(own)}" for key, own in kept.items())
        FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return kept[name]["errors"], kept[name]["seeds"]
