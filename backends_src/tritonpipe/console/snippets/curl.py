"""Writes an inference call as a curl command."""

import re
import secrets
from shlex import quote

from tritonpipe.console.call import HALF_TYPES, InferenceCall
from tritonpipe.console.fields import Kind
from tritonpipe.console.http import body_headers
from tritonpipe.console.inputs import Input
from tritonpipe.console.json_text import pretty
from tritonpipe.console.snippets import MAX_INLINE_ELEMENTS, FileStore
from tritonpipe.contract.access import API_KEY_HEADER, API_KEY_VARIABLE


def curl_snippet(call: InferenceCall, file_store: FileStore) -> str:
    """The command has the body inline if it is short JSON, and otherwise reads it from a file."""
    binary_reply = call.binary and any(o.datatype in HALF_TYPES for o in call.model.outputs)
    if not binary_reply and all(map(_fits_inline, call.inputs)):
        json_length, source = None, f"@- {_here_document(call, file_store)}"
    else:
        body, json_length = call.body(binary_reply)
        file = file_store.keep("request.bin" if json_length else "request.json", body)
        source = quote(f"@{file}") + (" --output reply.bin" if binary_reply else "")

    lines = [f"curl -sS {quote(f'{call.target.url}{call.model.route}/infer')}"]
    lines += [f"-H '{name}: {value}'" for name, value in body_headers(json_length).items()]
    if authorities := call.target.authority_file:
        lines.append(f"--cacert {quote(authorities)}")
    if call.target.api_key:
        lines.append(f'-H "{API_KEY_HEADER}: ${API_KEY_VARIABLE}"')
    return " \\\n  ".join([*lines, f"--data-binary {source}"]) + "\n"


def _fits_inline(given: Input) -> bool:
    fits_json = given.entry.kind is not Kind.FILE and given.tensor.datatype not in HALF_TYPES
    return fits_json and given.array.size <= MAX_INLINE_ELEMENTS


def _here_document(call: InferenceCall, file_store: FileStore) -> str:
    document = call.document()
    commands = {}
    for given, item in zip(call.inputs, document["inputs"], strict=True):
        if given.entry.kind is Kind.BASE64 and given.entry.file:
            file = file_store.keep(given.entry.file.name, given.entry.file.read_bytes())
            item["data"] = [placeholder := secrets.token_hex(32)]
            commands[placeholder] = f"$(base64 < {quote(str(file))} | tr -d '\\n')"
    if not commands:
        return f"<<'EOF'\n{pretty(document)}\nEOF"
    # The shell expands this document, so all that it would act on is escaped first.
    text = re.sub(r"[\\$`]", r"\\\g<0>", pretty(document))
    for placeholder, command in commands.items():
        text = text.replace(placeholder, command)
    return f"<<EOF\n{text}\nEOF"
