"""Formats JSON for display."""

import json

_WIDTH = 88


def pretty(value: object, indent: str = "") -> str:
    """Indented JSON, with short values and a tensor's data kept on one line."""
    line = json.dumps(value, ensure_ascii=False)
    inner = indent + "  "
    if len(indent + line) <= _WIDTH:
        return line
    if isinstance(value, dict):
        items = [f"{pretty(key)}: {pretty(item, inner)}" for key, item in value.items()]
    elif isinstance(value, list) and any(isinstance(item, dict) for item in value):
        items = [pretty(item, inner) for item in value]
    else:
        return line
    return f"{line[0]}\n" + ",\n".join(inner + item for item in items) + f"\n{indent}{line[-1]}"


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text) - most:,} more characters)"
