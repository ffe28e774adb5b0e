"""Finds what Triton would refuse, or fail on later, in any model repository. It runs no model.

Each file here holds the rules for one part of a model.
"""

from collections.abc import Iterator
from pathlib import Path

from tritonpipe.repository.check.ensemble_steps import Models, check_members
from tritonpipe.repository.check.layout import check_layout, check_names
from tritonpipe.repository.check.model import CheckedModel
from tritonpipe.repository.check.parsing import ParsedConfig
from tritonpipe.repository.check.problem import Finding, Problem
from tritonpipe.repository.check.scheduling import check_scheduling
from tritonpipe.repository.check.shapes import check_tensors
from tritonpipe.repository.check.stages import check_stage
from tritonpipe.repository.check.syntax_tree import BadSyntax, parse_syntax_tree
from tritonpipe.repository.check.tensor_types import check_tensor_types
from tritonpipe.repository.check.warmup import check_warmup
from tritonpipe.repository.check.wiring import check_pruning, check_wiring
from tritonpipe.repository.reading import CONFIG, model_folders

__all__ = ["Problem", "check_repository"]

_RULES = (check_layout, check_tensors, check_scheduling, check_warmup, check_wiring, check_stage)


def check_repository(path: Path, *, embedded: bool = False) -> list[Problem]:
    """Every problem, by file and line. Raises ConfigError if `path` is no repository at all.

    With `embedded`, what only a Triton newer than the embedded one refuses is a warning.
    """
    problems: list[Problem] = []
    parsed: dict[str, ParsedConfig] = {}
    models: dict[str, CheckedModel | None] = {}
    for folder in model_folders(path):
        file, models[folder.name] = folder / CONFIG, None
        try:
            config = ParsedConfig(parse_syntax_tree(file.read_bytes() if file.exists() else b""))
        except BadSyntax as error:
            problems.append(Problem("error", file, error.line, error.cause, error.fix))
        except OSError as error:
            problems.append(Problem("error", file, None, str(error.strerror), "make it readable"))
        else:
            parsed[folder.name], models[folder.name] = config, CheckedModel(folder, config.config)
    for hidden in filter(Path.is_dir, path.glob(".*")):
        cause = "a Triton that loads every folder takes this one for a model, and does not start"
        problems.append(Problem("warning", hidden, None, cause, "move it out of the repository"))
    for name, model in models.items():
        if model:
            problems += _problems(model, parsed[name], models, embedded)
    return sorted(dict.fromkeys(problems), key=lambda problem: (problem.file, problem.line or 0))


def _problems(
    model: CheckedModel, parsed: ParsedConfig, models: Models, embedded: bool
) -> Iterator[Problem]:
    file = model.folder / CONFIG
    for found in (*parsed.findings, *_findings(model, models, embedded)):
        if isinstance(found.where, Path):
            yield Problem(found.severity, found.where, found.line, found.cause, found.fix)
        elif found.where not in parsed.unread:
            line = found.line or parsed.line(found.where)
            yield Problem(found.severity, file, line, found.cause, found.fix)


def _findings(model: CheckedModel, models: Models, embedded: bool) -> Iterator[Finding]:
    try:
        yield from check_names(model, embedded)
        for rule in _RULES:
            yield from rule(model)
        yield from check_members(model, models)
        yield from check_tensor_types(model, models) if model.is_ensemble else ()
        steps = (s for m in models.values() if m for s in m.config.ensemble_scheduling.step)
        if all(step.model_name != model.folder.name for step in steps):
            yield from check_pruning(model)
    except OSError as error:
        yield Finding(Path(error.filename or model.folder), str(error.strerror), "make it readable")
