"""Small repositories, valid and faulty. `#!` marks the line that `check` must name.

A case has a model `m`, an ensemble `e`, or both, and may use the shared members.
"""

from dataclasses import dataclass, replace

ECHO = """\
import json
import triton_python_backend_utils as triton

class TritonPythonModel:
    def initialize(self, args):
        self.outputs = json.loads(args["model_config"])["output"]

    def execute(self, requests):
        return [triton.InferenceResponse(list(self.echo(request))) for request in requests]

    def echo(self, request):
        value = min(request.inputs(), key=lambda tensor: tensor.name()).as_numpy()
        for output in self.outputs:
            kind = triton.triton_string_to_numpy(output["data_type"])
            yield triton.Tensor(output["name"], value.astype(kind))
"""
COMPLETING = f"""{ECHO}
    @staticmethod
    def auto_complete_config(config):
        config.add_input({{"name": "x", "data_type": "TYPE_FP32", "dims": [4]}})
        config.add_output({{"name": "y", "data_type": "TYPE_FP32", "dims": [4]}})
        config.set_max_batch_size(8)
        return config
"""
SENDING = ECHO.replace(
    "return [triton.InferenceResponse(list(self.echo(request))) for request in requests]",
    """for request in requests:
            response = triton.InferenceResponse(list(self.echo(request)))
            last = triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL
            request.get_response_sender().send(response, flags=last)""",
)
MODEL = """\
name: "m"
backend: "python"
max_batch_size: 8
input { name: "x" data_type: TYPE_FP32 dims: [4] }
output { name: "y" data_type: TYPE_FP32 dims: [4] }
"""
X, Y = MODEL.splitlines()[3:]


def step(model, reads="x=IN", writes="y=OUT", version=-1):
    maps = [
        '{} {{ key: "{}" value: "{}" }}'.format(side, *pair.split("="))
        for side, pairs in (("input_map", reads), ("output_map", writes))
        for pair in pairs.split()
    ]
    return f'step {{ model_name: "{model}" model_version: {version} {" ".join(maps)} }}'


def bad(*arguments, **options):
    return step(*arguments, **options) + " #!"


IN = 'input { name: "IN" data_type: TYPE_FP32 dims: [4] }'
OUT = 'output { name: "OUT" data_type: TYPE_FP32 dims: [4] }'


def wiring(*steps):
    lines = ['name: "e"', 'platform: "ensemble"', "max_batch_size: 8", IN, OUT]
    return "\n".join([*lines, "ensemble_scheduling {", *steps, "}", ""])


@dataclass(frozen=True)
class Case:
    files: dict
    says: str = ""
    """A pattern for the problem's line."""

    def __add__(self, other):
        return Case(self.files | other.files)

    def edit(self, old, new):
        """Changes the last config."""
        path = [path for path in self.files if path.endswith(".pbtxt")][-1]
        assert old in self.files[path]
        return Case(self.files | {path: self.files[path].replace(old, new)})

    def add(self, line):
        return self.edit("max_batch_size", f"{line}\nmax_batch_size")

    def with_files(self, files):
        """None removes a file."""
        return Case({path: text for path, text in (self.files | files).items() if text is not None})

    def saying(self, pattern):
        return replace(self, says=pattern)


M = Case({"m/config.pbtxt": MODEL, "m/1/model.py": ECHO})


def ensemble(*steps, name="e"):
    config = wiring(*steps).replace('name: "e"\np', f'name: "{name}"\np')
    return Case({f"{name}/config.pbtxt": config, f"{name}/1/.keep": ""})


def member(name, case):
    """The files of the case's model `m`, under another name."""
    return {name + path[1:]: text.replace('"m"', f'"{name}"') for path, text in case.files.items()}


UNBATCHED = M.edit("size: 8", "size: 0")
MAYBE = 'input { name: "z" data_type: TYPE_FP32 dims: [4] optional: true }'
DECOUPLED = "model_transaction_policy { decoupled: true }"
STREAMING = M.add(DECOUPLED).with_files({"m/1/model.py": SENDING})
MEMBERS = {
    **member("one", M),
    **member("two", M.add(X.replace('"x', '"x2')).add(MAYBE).add(Y.replace('"y', '"y2'))),
    **member("any", M.edit("[4]", "[-1]")),
    **member("three", M.edit("[4]", "[3]")),
    **member("rows", UNBATCHED.edit("[4]", "[-1, 4]")),
    **member("item", UNBATCHED),
    **member("aged", M.with_files({"m/2/model.py": ECHO})),
    **member("stream", STREAMING.add(Y.replace('"y', '"y2'))),
    **ensemble(step("one"), name="inner").files,
    **ensemble(step("stream"), name="inner_stream").files,
}

E = ensemble(step("one"))
OPTIONAL_IN = IN.replace('"IN"', '"IN2"').replace(" }", " optional: true }")
COMPLETED = M.with_files({"m/1/model.py": COMPLETING})
OUT2 = OUT.replace("OUT", "OUT2")
ZEROS = 'inputs { key: "x" value { data_type: TYPE_FP32 dims: [4] zero_data: true } }'
WARMUP = f'model_warmup {{ name: "w" batch_size: 1 {ZEROS} }}'
START = "control { kind: CONTROL_SEQUENCE_START fp32_false_true: [0, 1] }"


def x_with(text):
    return M.edit(X, X.replace("dims: [4]", text) + " #!")


def two_outputs(*steps):
    """The line of the second output, OUT2, is marked."""
    return ensemble(*steps).edit(OUT, f"{OUT}\n{OUT2} #!")


def batching(text):
    return M.add(f"dynamic_batching {{ {text} }} #!")


VALID = {
    "a chain": ensemble(step("one", writes="y=t"), step("one", "x=t")),
    "steps out of order": ensemble(step("one", "x=t"), step("one", writes="y=t")),
    "a diamond": ensemble(
        step("one", writes="y=a"), step("one", writes="y=b"), step("two", "x=a x2=b")
    ),
    "one tensor into two inputs": ensemble(step("two", "x=IN x2=IN")),
    "an output that is also read": ensemble(step("one"), step("one", "x=OUT", "y=OUT2")).add(
        OUT.replace("OUT", "OUT2")
    ),
    "an optional input": ensemble(step("two", "x=IN x2=IN z=IN2")).add(OPTIONAL_IN),
    "any size against a fixed one": ensemble(step("any", writes="y=t"), step("one", "x=t")),
    "a smaller batch than the member's": E.edit("size: 8", "size: 2"),
    "an unbatched member with a batch dimension": ensemble(step("rows")),
    "an unbatched ensemble with a batch dimension": E.edit("size: 8", "size: 0").edit(
        "[4]", "[-1, 4]"
    ),
    "an unbatched ensemble of single items": E.edit("size: 8", "size: 0"),
    "batches of one into an unbatched member": ensemble(step("item")).edit("size: 8", "size: 1"),
    "a nested ensemble": ensemble(step("inner", "IN=IN", "OUT=OUT")),
    "a pinned version": ensemble(step("aged", version=2)),
    "a reshaped ensemble input": E.edit(IN, IN.replace("[4]", "[2, 2] reshape { shape: [4] }")),
    "no name": E.edit('name: "e"\np', "p"),
    "lists, commas and angle brackets": E.edit(
        IN, "input: [ < name: 'I' 'N', data_type: 11; dims: 0x4 > ],"
    ),
    "CRLF": E.edit("\n", "\r\n"),
    "a comment in Latin-1": E.add("# caf\udce9"),
    "an ensemble with parameters": E.add('parameters { key: "a" value { string_value: "é" } }'),
    "a stray folder beside the versions": E.with_files({"e/notes/a.txt": ""}),
    "no config at all": COMPLETED.with_files({"m/config.pbtxt": None}) + ensemble(step("m")),
    "a config that the model completes": COMPLETED.edit(Y, "")
    .edit(X, 'input { name: "x" }')
    .edit("max_batch_size: 8", "")
    + ensemble(step("m")),
    "the backend told by its file": M.edit('backend: "python"', ""),
    "another file name": M.add('default_model_filename: "net.py"').with_files(
        {"m/1/model.py": None, "m/1/net.py": ECHO}
    ),
    "an old version that is empty": M.with_files(
        {"m/1/model.py": None, "m/1/a": "", "m/3/model.py": ECHO}
    ),
    "all versions served": M.add("version_policy { all {} }").with_files({"m/2/model.py": ECHO})
    + ensemble(step("m", version=1)),
    "batching, warm-up and labels": batching("preferred_batch_size: [2, 8]")
    .add(WARMUP)
    .edit(Y, Y.replace(" }", ' label_filename: "l.txt" }'))
    .with_files({"m/l.txt": "a\n"}),
    "dynamic batching with no batches": UNBATCHED.add("dynamic_batching {}"),
    "an input that is also an output": E.add(IN.replace("input", "output")),
    "a member with scalar tensors": M.edit("[4] }", "[1] reshape {} }"),
    "a policy for one version too many": M.add("version_policy { specific { versions: [1, 2] } }"),
    "a key twice in a map": E.edit("input_map", 'input_map { key: "x" value: "no" } input_map'),
    "outputs of one stream": two_outputs(step("stream", writes="y=OUT y2=OUT2")),
    "a stream that forks": two_outputs(step("stream"), step("one", "x=OUT", "y=OUT2")),
    "a stream into a stream": ensemble(step("stream", writes="y=a"), step("stream", "x=a")),
    "a nested stream": ensemble(step("inner_stream", "IN=IN", "OUT=a"), step("one", "x=a")),
    "a nested ensemble that only claims to stream": (
        ensemble(step("one"), name="m").add(DECOUPLED)
        + two_outputs(step("m", "IN=IN", "OUT=OUT"), step("one", writes="y=OUT2"))
    ),
    "version 0": M.with_files({"m/1/model.py": None, "m/0/model.py": ECHO}),
}

REFUSED = {
    "an open brace": M.edit(Y, Y[:-1] + "#!").saying("never closed"),
    "a missing colon": M.edit("size: 8", "size 8 #!").saying("colon"),
    "an open quote": M.edit('"python"', '"python #!').saying("quote"),
    "a C comment": M.add("// note #!").saying("#"),
    "a byte order mark": M.edit('name: "m"', '\ufeffname: "m" #!').saying("byte order"),
    "a no-break space": M.edit("size: 8", "size:\u00a08 #!").saying("ASCII"),
    "a comma at a list's end": x_with("dims: [4,]").saying("comma"),
    "a Windows path": M.add('default_model_filename: "C:\\data" #!').saying("escape"),
    "a version called 01": M.with_files({"m/1/model.py": None, "m/01/model.py": ECHO}).saying("01"),
    "a policy for no version": M.add("version_policy { latest {} } #!").saying("no version"),
    "a preferred batch with no limit yet": COMPLETED.edit(
        "max_batch_size: 8", "dynamic_batching { preferred_batch_size: 4 } #!"
    ).saying("preferred"),
    "a warm-up of another type": M.add(WARMUP.replace("FP32", "INT32") + " #!").saying("data_type"),
    "a warm-up with no data": M.add(WARMUP.replace("zero_data: true", "") + " #!").saying("data"),
    "an unknown field": M.edit("max_batch_size: 8", "max_batchsize: 8 #!").saying("max_batch_size"),
    "an unknown inner field": x_with("dim: [4]").saying('"dim".*"dims"'),
    "an unknown type": M.edit(X, X.replace("FP32", "FP33") + " #!").saying("TYPE_FP32"),
    "a quoted number": M.edit("size: 8", 'size: "8" #!').saying("number"),
    "a field twice": M.edit("size: 8", "size: 8\nmax_batch_size: 4 #!").saying("twice"),
    "a list for one value": M.edit("size: 8", "size: [8] #!").saying("list"),
    "a name that is not the folder's": M.edit('"m"', '"other" #!').saying('"other"'),
    "no version folder": M.with_files({"m/1/model.py": None}).saying("version folder"),
    "a version called v1": M.with_files({"m/1/model.py": None, "m/v1/model.py": ECHO}).saying("v1"),
    "an ensemble with no version folder": E.with_files({"e/1/.keep": None}).saying("version"),
    "no model file": M.with_files({"m/1/model.py": None, "m/1/net.py": ECHO}).saying("model.py"),
    "a newest version that is empty": M.with_files({"m/2/a": ""}).saying("2/model.py"),
    "a policy for a missing version": M.add(
        "version_policy { specific { versions: 2 } } #!"
    ).saying("version 2"),
    "nothing to tell the backend by": M.edit('backend: "python"', "")
    .with_files({"m/1/model.py": None, "m/1/a": ""})
    .saying("backend"),
    "a misspelt backend": M.edit('"python"', '"pyhton" #!').saying('"python"'),
    "an unknown platform": M.edit('backend: "python"', 'platform: "onnx" #!').saying("platform"),
    "broken Python": M.with_files({"m/1/model.py": "\ndef f(: #!"}).saying("model.py:2"),
    "no model class": M.with_files({"m/1/model.py": "class Model: ..."}).saying(
        "TritonPythonModel"
    ),
    "a missing label file": M.edit(Y, Y.replace(" }", ' label_filename: "l.txt" } #!')).saying(
        "l.txt"
    ),
    "a negative batch size": M.edit("size: 8", "size: -1 #!").saying("max_batch_size"),
    "no dims": x_with("").saying("dims"),
    "no type": M.edit(X, X.replace("data_type: TYPE_FP32", "") + " #!").saying("data_type"),
    "no tensor name": M.edit(X, X.replace('name: "x"', "") + " #!").saying("name"),
    "a size of 0": x_with("dims: [0]").saying("-1"),
    "a size of -2": x_with("dims: [-2]").saying("-1"),
    "a reshape of another size": x_with("dims: [4] reshape { shape: [5] }").saying("reshape"),
    "a reshape that moves a -1": x_with("dims: [2, -1] reshape { shape: [-1, 2] }").saying(
        "reshape"
    ),
    "an unbatched scalar": x_with("dims: [1] reshape {}")
    .edit("size: 8", "size: 0")
    .saying("scalar"),
    "an image format of one dimension": x_with("dims: [4] format: FORMAT_NCHW").saying("three"),
    "a shape tensor": x_with("dims: [4] is_shape_tensor: true").saying("TensorRT"),
    "a preferred batch too large": batching("preferred_batch_size: [16]").saying("16"),
    "a preferred batch of 0": batching("preferred_batch_size: [0]").saying("preferred"),
    "priorities with no default": batching("priority_levels: 2").saying("default_priority_level"),
    "a policy for a missing priority": batching(
        "priority_levels: 1 default_priority_level: 1 priority_queue_policy { key: 2 value {} }"
    ).saying("priority 2"),
    "priorities in order": batching(
        "priority_levels: 2 default_priority_level: 1 preserve_ordering: true"
    ).saying("preserve_ordering"),
    "delays in order": batching(
        "preserve_ordering: true "
        "default_queue_policy { timeout_action: DELAY default_timeout_microseconds: 1 }"
    ).saying("DELAY"),
    "two schedulers": M.add("dynamic_batching {}").add("sequence_batching {} #!").saying("both"),
    "a control with one value": M.add(
        f'sequence_batching {{ control_input {{ name: "s" {START.replace("0, ", "")} }} }} #!'
    ).saying("two"),
    "a cached stream": STREAMING.add("response_cache { enable: true } #!").saying("cache"),
    "a CPU instance on a GPU": M.add("instance_group { kind: KIND_CPU gpus: 0 } #!").saying("gpus"),
    "a batch input from nowhere": M.add(
        'batch_input { target_name: "n" data_type: TYPE_FP32 source_input: "q" } #!'
    ).saying('"q"'),
    "a warm-up of another shape": M.add(WARMUP.replace("[4]", "[5]") + " #!").saying(r"\[5\]"),
    "a warm-up too large": M.add(WARMUP.replace("size: 1", "size: 9") + " #!").saying("9"),
    "a warm-up with no input": M.add(WARMUP.replace(ZEROS, "") + " #!").saying('"x"'),
    "an ensemble with instances": E.add("instance_group { count: 1 } #!").saying("instance_group"),
    "an optimized ensemble": E.add("optimization {} #!").saying("optimization"),
    "an ensemble with a warm-up": E.add('model_warmup { name: "w" } #!').saying("model_warmup"),
    "an ensemble with a backend": E.add('backend: "python" #!').saying("backend"),
    "an ensemble that batches": E.add("dynamic_batching {}")
    .edit("scheduling {", "scheduling { #!")
    .saying("dynamic_batching"),
    "steps on another platform": E.edit('platform: "ensemble"', 'backend: "python"').saying(
        "ensemble"
    ),
    "no steps": ensemble().saying("no steps"),
    "an unknown model": ensemble(bad("onee")).saying('"onee".*"one"'),
    "a missing version": ensemble(bad("one", version=2)).saying("version 2"),
    "a version that is not served": ensemble(bad("aged", version=1)).saying("version_policy"),
    "no model_version": ensemble(bad("one")).edit("model_version: -1", "").saying("model_version"),
    "an unknown input": ensemble(bad("one", "x=IN xx=IN")).saying('"xx"'),
    "an unknown output": ensemble(bad("one", writes="yy=OUT")).saying('"yy".*"y"'),
    "a map the wrong way round": ensemble(bad("one", "IN=x")).saying("swap"),
    "an input left unmapped": ensemble(bad("two")).saying('"x2"'),
    "a step with no outputs": ensemble(step("one"), bad("one", writes="")).saying("output_map"),
    "a tensor never produced": ensemble(bad("two", "x=IN x2=t")).saying('"t"'),
    "an output never produced": E.add(OUT.replace("OUT", "OUT2") + " #!").saying('"OUT2"'),
    "a tensor produced twice": ensemble(step("one"), bad("one")).saying("twice"),
    "a tensor never used": ensemble(bad("two", "x=IN x2=IN", "y=OUT y2=t")).saying('"t"'),
    "an input never used": E.add(IN.replace("IN", "IN2") + " #!").saying('"IN2"'),
    "a cycle": ensemble(bad("two", "x=IN x2=b", "y=OUT y2=a"), step("one", "x=a", "y=b")).saying(
        "cycle"
    ),
    "another type in": ensemble(bad("one")).edit(IN, IN.replace("FP32", "INT32")).saying("INT32"),
    "another type out": E.edit(OUT, OUT.replace("FP32", "FP16") + " #!").saying("FP16"),
    "another size between steps": ensemble(
        step("one", writes="y=a"), bad("three", "x=a", "y=b"), step("any", "x=b")
    ).saying(r"\[3\]"),
    "another rank": ensemble(bad("one")).edit(IN, IN.replace("[4]", "[2, 2]")).saying(r"\[2, 2\]"),
    "the batch counted twice": ensemble(bad("one"))
    .edit(IN, IN.replace("[4]", "[-1, 4]"))
    .saying("batch dimension"),
    "a larger batch than the member's": E.edit("size: 8", "size: 9 #!").saying('9.*"one"'),
    "another type into a nested ensemble": ensemble(bad("inner", "IN=IN", "OUT=OUT"))
    .edit(IN, IN.replace("FP32", "INT8"))
    .saying("INT8"),
    "an ensemble inside itself": ensemble(bad("e", "IN=IN", "OUT=OUT")).saying("itself"),
    "two ensembles inside each other": (
        ensemble(step("e", "IN=IN", "OUT=OUT"), name="m") + ensemble(bad("m", "IN=IN", "OUT=OUT"))
    ).saying("itself"),
    "two streams that meet": (
        STREAMING
        + ensemble(step("m", writes="y=a"), step("m", writes="y=b"), bad("two", "x=a x2=b"))
    ).saying("decoupled"),
    "outputs of a stream and of a plain model": two_outputs(
        step("stream"), step("one", writes="y=OUT2")
    ).saying('"OUT2".*decoupled'),
    "outputs of two streams": two_outputs(step("stream"), step("stream", writes="y=OUT2")).saying(
        "decoupled"
    ),
    "outputs from before and after a stream": two_outputs(
        step("one"), step("stream", "x=OUT", "y=OUT2")
    ).saying("decoupled"),
    "an input returned beside a stream": ensemble(step("stream"))
    .edit(OUT, f"{OUT}\n{IN.replace('input', 'output')} #!")
    .saying("decoupled"),
    "outputs of a nested stream and of a plain model": two_outputs(
        step("inner_stream", "IN=IN", "OUT=OUT"), step("one", writes="y=OUT2")
    ).saying("decoupled"),
    "a nested stream that meets an input": ensemble(
        step("inner_stream", "IN=IN", "OUT=a"), bad("two", "x=a x2=IN")
    ).saying("decoupled"),
    "a cached ensemble that streams": ensemble(step("stream"))
    .add("response_cache { enable: true } #!")
    .saying("cache"),
}

FAILS_LATER = {
    "no config and nothing to complete it": M.with_files({"m/config.pbtxt": None}).saying("config"),
    "two readers of different sizes": ensemble(
        step("any", writes="y=a"),
        step("one", "x=a", "y=b"),
        bad("three", "x=a", "y=c"),
        step("any", "x=c", "y=d"),
        step("two", "x=b x2=d"),
    ).saying(r"\[3\]"),
    "batches into an unbatched member": ensemble(bad("item")).saying("batch"),
    "an optional input that a step needs": ensemble(bad("two", "x=IN x2=IN2"))
    .add(OPTIONAL_IN)
    .saying("optional"),
    "an input declared twice": E.edit(IN, f"{IN}\n{IN} #!").saying("twice"),
    "no execute": M.with_files({"m/1/model.py": "class TritonPythonModel: ... #!"}).saying(
        "execute"
    ),
    "batches into a member of one row": (
        UNBATCHED.edit("[4]", "[1, 4]") + ensemble(bad("m"))
    ).saying("one batch size"),
    "more rows than a member's batch": ensemble(bad("one"))
    .edit("size: 8", "size: 0")
    .edit("[4]", "[16, 4]")
    .saying("at most 8"),
}
