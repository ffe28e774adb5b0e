from pathlib import Path
from typing import Annotated

from pydantic import ValidationError
from typer import BadParameter, Context, Option

from tritonpipe.cli.flags import SpecFile
from tritonpipe.cli.terminal import say
from tritonpipe.contract.values import explain
from tritonpipe.deploy.manifests import manifests, save, to_yaml
from tritonpipe.deploy.plan import DeployOptions, Plan
from tritonpipe.repository.spec_file import find_spec

_USUAL = DeployOptions()


def command(
    context: Context,
    spec: SpecFile = None,
    out: Annotated[Path | None, Option(help="A file or a folder. By default stdout.")] = None,
    image: Annotated[str, Option(help="Our image, where the cluster can pull it.")] = _USUAL.image,
    name: Annotated[str, Option(help="The name of the Kubernetes objects.")] = _USUAL.name,
    namespace: Annotated[str | None, Option(help="By default kubectl's own.")] = None,
    gpus: Annotated[
        int | None, Option(help="For each pod; 0 for the CPU. By default what the spec can use.")
    ] = None,
    cpus: Annotated[int, Option(help="Cores for each pod.")] = _USUAL.cpus,
    memory: Annotated[str, Option(help="For each pod.")] = _USUAL.memory,
    min_replicas: Annotated[int, Option(help="The fewest pods.")] = _USUAL.min_replicas,
    max_replicas: Annotated[int | None, Option(help="By default twice the fewest.")] = None,
    key_secret: Annotated[
        str | None, Option(help="A Secret whose entry api-key guards inference.")
    ] = None,
    hf_secret: Annotated[
        str | None, Option(help="A Secret whose entry hf-token is a Hugging Face token.")
    ] = None,
    models_claim: Annotated[
        str | None, Option(help="The volume claim with local weights. By default NAME-models.")
    ] = None,
    rest: Annotated[bool, Option("--rest", help="Serve the REST API too, on port 8080.")] = False,
    kserve: Annotated[bool, Option("--kserve", help="An InferenceService instead.")] = False,
    public: Annotated[
        bool, Option("--public", help="With --kserve: open it to callers outside the cluster.")
    ] = False,
) -> None:
    """Write Kubernetes manifests for a spec."""
    try:
        options = DeployOptions.model_validate(context.params)
    except ValidationError as error:
        problem = error.errors()[0]
        flags = [f"--{str(field).replace('_', '-')}" for field in problem["loc"]]
        raise BadParameter(explain(problem), param_hint=flags or None) from None
    plan = Plan.of(find_spec(spec), options)
    text = to_yaml(manifests(plan))
    if out:
        say(f"Wrote {save(text, out, name)}.")
    else:
        print(text, end="")
    for note in plan.notes():
        say(note)
