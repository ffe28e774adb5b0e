"""Compares today's package with a list of released names, arguments and flags."""

import inspect
import pkgutil
import re
import sys
import typing
from inspect import Parameter
from unittest import mock

import typer

from tritonpipe.cli import main

POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
BY_KEYWORD = (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY)
VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


def broken_entries(listing):
    """One message for each thing that no longer holds, of a list like abc1beb/interface.txt."""
    commands, found = current_commands(), []
    for entry in re.findall(r"^[^#\s].*", re.sub(r"\n +", " ", listing), re.MULTILINE):
        if entry.startswith("$ tritonpipe "):
            name, *words = entry.split()[2:]
            problems = command_problems(words, commands.get(name))
        else:
            name, rest = re.fullmatch(r"([\w.]+)(.*)", entry).groups()
            problems = name_problems(name, rest)
        found += [f"{name}: {problem}" for problem in problems]
    return found


def name_problems(name, rest):
    owner, _, attribute = name.rpartition(".")
    try:
        if attribute in getattr(pkgutil.resolve_name(owner), "__dataclass_fields__", ()):
            return
        value = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        yield "is gone"
        return
    if attribute not in getattr(sys.modules.get(owner), "__all__", [attribute]):
        yield "is not in __all__"
    if rest.startswith("("):
        released = inspect.signature(eval(f"lambda {rest[1:-1]}: None"))
        yield from argument_problems(list(released.parameters.values()), arguments(value))
    elif rest and not issubclass(value, pkgutil.resolve_name(rest.removeprefix(" extends "))):
        yield f"no longer{rest}"


def arguments(function):
    """Its parameters, with `**options: Unpack[SomeTypedDict]` spelt out as keywords."""
    found = []
    for parameter in inspect.signature(function).parameters.values():
        if typing.get_origin(parameter.annotation) is not typing.Unpack:
            found.append(parameter)
            continue
        [options] = typing.get_args(parameter.annotation)
        for key in options.__annotations__:
            default = Parameter.empty if key in options.__required_keys__ else ...
            found.append(Parameter(key, Parameter.KEYWORD_ONLY, default=default))
    return found


def argument_problems(released, current):
    kinds = {new.kind for new in current}
    by_position = [new for new in current if new.kind in POSITIONAL]
    by_keyword = {new.name: new for new in current if new.kind in BY_KEYWORD}
    always_given = set()
    for index, old in enumerate(released):
        at_index = by_position[index] if index < len(by_position) else None
        new = at_index if old.kind == Parameter.POSITIONAL_ONLY else by_keyword.get(old.name)
        if old.kind in VARIADIC:
            if old.kind not in kinds:
                yield f"argument {old} is gone"
        elif new is None:
            if old.kind != Parameter.KEYWORD_ONLY or Parameter.VAR_KEYWORD not in kinds:
                yield f"argument {old.name} is gone"
        else:
            if old.kind in POSITIONAL and new is not at_index:
                yield f"argument {old.name} has moved"
            if old.default is Parameter.empty:
                always_given.add(new.name)
    for new in current:
        required = new.default is Parameter.empty and new.kind not in VARIADIC
        if required and new.name not in always_given:
            yield f"argument {new.name} is now required"


def current_commands():
    """The commands that `main` would run, by name."""
    with (
        mock.patch.object(typer.Typer, "__call__", autospec=True) as run,
        mock.patch("sys.argv", ["tritonpipe"]),
        mock.patch("signal.signal"),
    ):
        main()
    return typer.main.get_command(run.call_args.args[0]).commands


def command_problems(words, command):
    if command is None:
        yield "is gone"
        return
    positional = (new for new in command.params if new.param_type_name == "argument")
    flags = {flag: new for new in command.params for flag in (*new.opts, *new.secondary_opts)}
    always_given = set()
    for word in words:
        name, _, value = word.removesuffix("...").strip("[]").partition("=")
        new = flags.get(name) if name.startswith("-") else next(positional, None)
        if new is None:
            yield f"{name} is gone"
            continue
        if name.startswith("-") and new.is_flag == bool(value):
            yield f"{name} now takes {'no' if value else 'a'} value"
        if word.endswith("...") and not (new.multiple or new.nargs == -1):
            yield f"{name} no longer repeats"
        for choice in value.split("|"):
            if choices(new) and choice not in choices(new):
                yield f"{name} no longer takes {'any value' if choice == 'X' else choice}"
        if not word.startswith("["):
            always_given.add(new.name)
    for new in command.params:
        if new.required and new.name not in always_given:
            yield f"{new.opts[0]} is now required"


def choices(parameter):
    """The only values that a command's parameter takes; empty if it has no such list."""
    annotation = parameter.type_descriptor.annotation
    return typing.get_args(annotation) if typing.get_origin(annotation) is typing.Literal else ()
