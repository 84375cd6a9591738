"""The settings of a study file of any earlier format, as the current format holds them."""

from typing import Any

FORMAT_VERSION = 4


def migrate(settings: dict[str, Any], version: int) -> dict[str, Any]:
    """Apart from the checksums of format 4, the table of runs is the same in every format."""
    settings = dict(settings)
    layouts = [key for key in ("theta", "x", "base", "y") if key in settings]
    if version < 2 and "options" in settings:
        settings["options"] = settings["options"] | {"bounds": None}
    if version < 3:
        for key in layouts:
            layout = {"labels": [], "random": []} | settings[key]
            plain = [[[name], []] for name in layout["names"]]
            settings[key] = layout | {"entries": layout.get("entries") or plain}
        if signature := settings.get("signature"):
            split = len(settings["theta"]["names"])
            settings["signature"] = {
                "scores": [row[split:] for row in signature["scores"]],
                "theta": [row[:split] for row in signature["values"]],
                "x": [row[split:] for row in signature["values"]],
            }
    if version < 4:
        if f := settings.get("f"):  # its digests were of another kind
            settings["f"] = {"code": [], "command": f["command"]}
        if "result" in (settings.get("fit") or {}):  # it was saved, and must answer as it did
            settings["na_values"] = []
            if "evidence" in (settings.get("question") or {}):
                settings["question"] = settings["question"] | {"saved": True}
    return settings
