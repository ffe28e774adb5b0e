"""LiteRT as the reference for the tensors inside a quantised file."""

from ai_edge_litert.interpreter import Interpreter


def in_litert(path, pictures, tensors):
    """For each picture, in the file's own type: each named tensor's real values and its step."""
    litert = Interpreter(str(path), experimental_preserve_all_tensors=True)
    litert.allocate_tensors()
    details = {tensor["name"]: tensor for tensor in litert.get_tensor_details()}

    def read(name):
        scale, zero = details[name]["quantization"]
        return (litert.get_tensor(details[name]["index"])[0].astype(int) - zero) * scale, scale

    for picture in pictures:
        litert.set_tensor(litert.get_input_details()[0]["index"], picture[None])
        litert.invoke()
        yield list(map(read, tensors))
