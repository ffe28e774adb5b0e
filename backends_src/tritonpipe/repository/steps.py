"""The models of a pipeline's custom steps, and the wiring that puts them before and after it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tritonpipe.contract import tensors as t
from tritonpipe.contract.settings import StepSettings
from tritonpipe.contract.values import quoted, unknown
from tritonpipe.errors import ConfigError, blame
from tritonpipe.repository.blueprint import Blueprint, EnsembleStep, ensemble, stage
from tritonpipe.repository.placement import StagePlacement
from tritonpipe.repository.spec import CustomStep, NetworkPipeline, StepOutput
from tritonpipe.repository.user_files import copy_function, parameter_names
from tritonpipe.tasks import TASKS
from tritonpipe.tasks.task import Task


@dataclass(frozen=True)
class StepModels:
    task: str
    before: list[Blueprint]
    after: list[Blueprint]
    results: list[t.Tensor]
    """The pipeline's own, and those that the steps add."""

    def around(
        self,
        stages: Sequence[Blueprint | EnsembleStep],
        name: str,
        about: str,
        inputs: Sequence[t.Tensor],
        max_items: int,
    ) -> Blueprint:
        steps = _in_sequence([*self.before, *stages, *self.after], inputs)
        built = ensemble(name, about, inputs, self.results, steps, max_items)
        built.config.parameters["task"].string_value = self.task  # Clients type results by it.
        for step in built.config.ensemble_scheduling.step:
            if not step.output_map:
                raise ConfigError(f"nothing reads what {step.model_name} gives; a step replaces it")
        return built


def custom_steps(
    name: str,
    pipeline: NetworkPipeline,
    inputs: Sequence[t.Tensor],
    folder: Path,
    placement: StagePlacement,
) -> StepModels:
    task = TASKS[pipeline.task]
    added: list[t.Tensor] = []

    def build(step: CustomStep, own: Sequence[t.Tensor], also: Sequence[t.Tensor]) -> Blueprint:
        """It may replace `own`, and read `also` as well."""
        with blame(f"step {step.function}"):
            code = copy_function(step.function, folder)
            reads = _reads(step, [*also, *own, *added], folder)
            if not step.outputs and len(reads) > 1:
                raise ConfigError("it has several inputs, so it needs `outputs`")
            outputs = step.outputs or [StepOutput(name=reads[0].name)]
            writes = [_written(output, [*own, *added], task) for output in outputs]
            if len({tensor.name.lower() for tensor in writes}) < len(writes):
                raise ConfigError("outputs: expected each name once")
        added.extend(tensor for tensor in writes if tensor not in (*own, *added))
        # A step that replaces a JSON result replaces its typed forms too, so that they agree.
        forms = list(task.outputs) if task.kind.gives_json and task.kind.output in writes else []
        forms += [t.PIXELS] if t.IMAGE in writes else []
        settings = StepSettings.taken_from(
            pipeline,
            pipeline=name,
            function=code.setting,
            inputs=[tensor.name for tensor in reads],
            outputs=[tensor.name for tensor in writes],
            options=step.options,
        )
        return stage(
            f"{name}_{step.model_suffix}",
            "Runs your function.",
            "step",
            _carriers(reads),
            list(dict.fromkeys([*writes, *forms])),
            settings,
            replace(placement.light(pipeline), instances=step.instances),
            code.files,
        )

    before = [build(step, inputs, ()) for step in pipeline.before]
    after = [build(step, task.outputs, inputs) for step in pipeline.after]
    return StepModels(pipeline.task, before, after, [*task.outputs, *added])


def _reads(step: CustomStep, known: Sequence[t.Tensor], folder: Path) -> list[t.Tensor]:
    by_name = {tensor.name.lower(): tensor for tensor in known}
    names = step.inputs or [
        name for name in parameter_names(step.function, folder) if name not in step.options
    ]
    if not names:
        raise ConfigError("name what it reads, as its parameters or under `inputs`")
    for name in names:
        if name.lower() not in by_name:
            choice = ", ".join(tensor.name for tensor in known)
            raise ConfigError(f"{unknown('input', name, by_name)} (here there are {choice})")
    return [by_name[name.lower()] for name in names]


def _written(output: StepOutput, replaceable: Sequence[t.Tensor], task: type[Task]) -> t.Tensor:
    label = f"output {quoted(output.name)}"
    for tensor in replaceable:
        if tensor.name.lower() == output.name.lower():
            if output.type not in (None, tensor.datatype) or output.dims not in ((), tensor.dims):
                raise ConfigError(f"{label} must stay {tensor.datatype} {list(tensor.dims)}")
            return tensor
    reserved = {tensor.name for tensor in (*t.SHARED, *task.own_tensors)}
    if {output.name, output.name.upper()} & reserved or not output.type:
        choice = ", ".join(tensor.name for tensor in replaceable)
        raise ConfigError(f"{label}: replace one of {choice}, or give a new name and a type")
    return t.Tensor(output.name, output.type, output.dims or (1,))


def _carriers(reads: Sequence[t.Tensor]) -> list[t.Tensor]:
    """The model's inputs: what the function reads, and what the stage needs to unpack that."""
    inputs = list(reads)
    if {t.BOXES, t.SCORES, t.CLASS_IDS} & {*reads}:
        inputs.append(t.COUNT)
    if t.TEXT_PAIR in reads:  # Triton starts no step whose inputs are all absent.
        inputs.append(t.TEXT)
    if t.IMAGE in reads:
        others = [tensor for tensor in inputs if tensor != t.IMAGE]
        inputs = [t.IMAGE.as_optional(), t.PIXELS.as_optional(), *others]
    return list(dict.fromkeys(inputs))


def _in_sequence(
    models: Sequence[Blueprint | EnsembleStep], inputs: Sequence[t.Tensor]
) -> list[EnsembleStep]:
    """Each model reads the latest tensor of a name. Triton lets only one of them bear it.

    An `EnsembleStep` keeps the wiring that it has.
    """
    unwired = [model for model in models if isinstance(model, Blueprint)]
    latest = {tensor.name: tensor.name for tensor in inputs}
    last_writer = {tensor.name: model for model in unwired for tensor in model.outputs}
    last_writer = {name: model for name, model in last_writer.items() if name not in latest}
    # A picture goes on as it came: as a file, or as pixels.
    other_form = {t.IMAGE.name, t.PIXELS.name} - latest.keys()
    steps = []
    for model in models:
        if isinstance(model, EnsembleStep):
            steps.append(model)
            latest |= {wire: wire for wire in model.writes.values()}
            continue
        reads = {tensor.name: latest.get(tensor.name, "") for tensor in model.inputs}
        writes = {
            name: name if last_writer.get(name) is model else f"{model.name}.{name}"
            for name in (tensor.name for tensor in model.outputs)
        }
        steps.append(EnsembleStep(model, reads, writes))
        latest |= {name: wire for name, wire in writes.items() if name not in other_form}
    return steps
