"""The characters that Triton's Python backend can't take in a model's or an instance's name.

Triton 2.51 starts a Python model through a shell, with the name unquoted. From release 25.09 the
backend refuses every character that is special to a shell (INVALID_CHARS in its source).
"""

import re
from collections.abc import Iterator
from pathlib import Path

from tritonpipe.contract.values import quoted
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.problem import Finding, Route, Severity

_BREAKS_THE_SHELL = re.compile(r"""[\s;|&$`<>()\\"']""")
_REFUSED_BY_LATER_RELEASES = re.compile(r"[\[\]{}*?~#!]")
_FIX = "rename it with ASCII letters, digits, `_`, `.` and `-`"


def check_names(model: CheckedModel, embedded: bool) -> Iterator[Finding]:
    """With `embedded`, a name that only later releases refuse is a warning."""
    in_python = model.backend in ("python", "vllm") or model.config.runtime.endswith(".py")
    names: dict[Route | Path, str] = {model.folder: model.name}
    for index, group in enumerate(model.config.instance_group if in_python else ()):
        names["instance_group", index, "name"] = group.name
    for where, name in names.items():
        if found := _BREAKS_THE_SHELL.search(name):
            effect, fatal = "which keeps a Python model from starting", True
        elif found := _REFUSED_BY_LATER_RELEASES.search(name):
            effect, fatal = "which Triton refuses for a Python model from 25.09", not embedded
        else:
            continue
        severity: Severity = "error" if fatal and in_python else "warning"
        cause = f"the name {quoted(name)} holds {quoted(found[0])}, {effect}"
        yield Finding(where, cause, _FIX, severity)
