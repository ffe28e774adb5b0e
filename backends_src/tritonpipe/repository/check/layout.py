"""Checks a model's folder against its config: name, backend, versions and files."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

from tritonpipe.contract.values import nearest, quoted
from tritonpipe.repository.check.model import BACKENDS, ENSEMBLE, CheckedModel
from tritonpipe.repository.check.problem import Finding, Route, Severity, listed, suggestion
from tritonpipe.repository.reading import CONFIG

_PLATFORMS = [ENSEMBLE, *(name for backend in BACKENDS.values() for name in backend.platforms)]
_OTHER_BACKENDS = ("dali", "fil", "identity", "tensorrtllm", "vllm")
_BACKEND_ALIASES = {"onnx": "onnxruntime", "trt": "tensorrt"} | {
    platform: name for name, backend in BACKENDS.items() for platform in backend.platforms
}
_CLASS = "TritonPythonModel"
_BREAKS_THE_SHELL = re.compile(r"""[\s;|&$`<>()\\"']""")
_REFUSED_BY_LATER_RELEASES = re.compile(r"[\[\]{}*?~#!]")
_RENAME_ADVICE = "rename it with ASCII letters, digits, `_`, `.` and `-`"


def check_layout(model: CheckedModel) -> Iterator[Finding]:
    if model.config.name not in ("", model.name):
        cause = f"the name is {quoted(model.config.name)}, but the folder is {quoted(model.name)}"
        yield Finding(("name",), cause, "make them the same, or leave the name out")
    yield from _versions(model)
    if not model.is_ensemble:
        yield from _backend(model)
        yield from _model_files(model)
    yield from _named_files(model)


def check_names(model: CheckedModel, embedded: bool) -> Iterator[Finding]:
    """Find characters that the Python backend can't take in a model's or an instance's name.

    Triton 2.51 starts a Python model through a shell, with the name unquoted. From release 25.09
    the backend refuses every character that is special to a shell (INVALID_CHARS in its source).
    With `embedded`, a name that only later releases refuse is a warning.
    """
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
        yield Finding(where, cause, _RENAME_ADVICE, severity)


def _versions(model: CheckedModel) -> Iterator[Finding]:
    if not model.versions:
        odd = [path.name for path in model.subfolders if any(map(str.isdigit, path.name))]
        fix = f"rename {quoted(odd[0])} to 1" if odd else "add a folder named 1"
        why = ", with any file in it so that git keeps it" if model.is_ensemble else ""
        yield Finding(model.folder, "there is no version folder", fix + why)
        return
    policy = model.config.version_policy
    for version in sorted({*policy.specific.versions} - {*model.versions}):
        cause = f"version_policy names version {version}, which has no folder"
        fix = f"add it, or choose from {model.versions}"
        yield Finding(("version_policy",), cause, fix, "warning" if model.served else "error")
    if not model.served and not policy.specific.versions:
        yield Finding(("version_policy",), "version_policy serves no version", "remove it")


def _backend(model: CheckedModel) -> Iterator[Finding]:
    config, backend = model.config, BACKENDS.get(model.backend)
    has_config = (model.folder / CONFIG).is_file()
    if not model.backend and config.platform:
        fix = suggestion(config.platform, _PLATFORMS, "name a backend instead")
        fix = f'write backend: "{config.platform}"' if config.platform in BACKENDS else fix
        yield Finding(("platform",), f"unknown platform {quoted(config.platform)}", fix)
    elif not model.backend:
        cause = "no backend is named, and no model file tells it"
        fix = 'add a line such as backend: "python"' if has_config else f"add a {CONFIG}"
        yield Finding(() if has_config else model.folder, cause, fix)
    elif backend is None:
        yield from _other_backend(model)
    elif backend.platforms and config.platform not in ("", *backend.platforms):
        cause = f"platform {quoted(config.platform)} does not go with backend {model.backend}"
        yield Finding(("platform",), cause, f"remove it, or use {listed(backend.platforms)}")
    elif not has_config and not model.completed:
        fix = "add one, since this model does not complete its own"
        yield Finding(model.folder, f"there is no {CONFIG}", fix)


def _other_backend(model: CheckedModel) -> Iterator[Finding]:
    """Check a backend that we don't know. It may be a custom one that the user's server has."""
    name = model.backend
    if name in _OTHER_BACKENDS or any(model.folder.glob("**/libtriton_*.so")):
        return
    meant = nearest(name, [*BACKENDS, *_OTHER_BACKENDS], at_least=0.8) or _BACKEND_ALIASES.get(
        name.lower()
    )
    if not meant and any(model.folder.glob("*/model.py")):
        meant = "python"
    cause = f"{quoted(name)} is not one of Triton's own backends"
    if meant:
        yield Finding(("backend",), cause, f"did you mean {quoted(meant)}?")
    else:
        yield Finding(("backend",), cause, "see that the server has it", "warning")


def _model_files(model: CheckedModel) -> Iterator[Finding]:
    config, backend = model.config, BACKENDS.get(model.backend)
    # Agents and other runtimes bring files of their own, and a Python platform needs none.
    special = config.runtime or config.HasField("model_repository_agents")
    if backend is None or special or (model.backend == "python" and config.platform in _PLATFORMS):
        return
    names = [config.default_model_filename] if config.default_model_filename else [*backend.files]
    names += config.cc_model_filenames.values()
    if not config.default_model_filename:
        names += {"pytorch": ["model.py", "model.pt2"]}.get(model.backend, [])
    for version in model.served:
        paths = [model.folder / str(version) / name for name in names]
        if not any(path.exists() for path in paths):
            fix = "add it, or name the file in default_model_filename"
            yield Finding(paths[0], "the model file is missing", fix)
        elif model.backend == "python":
            yield from _script(paths[0], own_python="EXECUTION_ENV_PATH" in config.parameters)


def _script(path: Path, own_python: bool) -> Iterator[Finding]:
    try:
        tree = ast.parse(code := path.read_bytes())
    except SyntaxError as error:
        cause, fix = f"not valid Python: {error.msg}", "correct it"
        yield Finding(path, cause, fix, "warning" if own_python else "error", error.lineno)
        return
    imports_all = any(isinstance(node, ast.alias) and node.name == "*" for node in ast.walk(tree))
    if _CLASS.encode() not in code and not imports_all:
        yield Finding(path, f"there is no class {_CLASS}", "give the model's class that name")
    for node in tree.body:
        if isinstance(node, ast.ClassDef) and node.name == _CLASS:
            plain = not (node.bases or node.decorator_list)
            if plain and b"execute" not in code:
                yield Finding(path, f"{_CLASS} has no execute", "add it", line=node.lineno)


def _named_files(model: CheckedModel) -> Iterator[Finding]:
    for index, output in enumerate(model.config.output):
        if output.label_filename and not (model.folder / output.label_filename).is_file():
            cause = f"the label file {quoted(output.label_filename)} is missing"
            yield Finding(("output", index, "label_filename"), cause, f"put it beside {CONFIG}")
    setting = model.parameters.get("EXECUTION_ENV_PATH", "")
    # Any other path is one on the server's machine.
    inside = setting.removeprefix("$$TRITON_MODEL_DIRECTORY/")
    if inside != setting and model.backend == "python" and not (model.folder / inside).exists():
        cause = f"the environment {quoted(inside)} is missing"
        yield Finding(("parameters", "EXECUTION_ENV_PATH"), cause, f"put it beside {CONFIG}")
