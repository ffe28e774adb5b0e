from pathlib import Path
from typing import Annotated

from typer import Option

from tritonpipe.cli import terminal
from tritonpipe.cli.results import show_detections, show_text_result
from tritonpipe.client.client import DEFAULT_CLASSIFIER, DEFAULT_DETECTOR, Client
from tritonpipe.files.pictures import annotated_paths, save_annotated
from tritonpipe.repository.spec_file import STARTER, load_spec
from tritonpipe.samples import SENTENCES, sample_photos
from tritonpipe.server.serving import ServeOptions, serve_spec


def command(
    out: Annotated[Path, Option(help="The annotated picture.")] = Path("tritonpipe-demo.jpg"),
) -> None:
    """Start Triton, and run sample photos and sentences through it."""
    photos = sample_photos()
    [picture] = annotated_paths(photos[:1], out)
    serving = ServeOptions(only=[DEFAULT_DETECTOR, DEFAULT_CLASSIFIER], show=terminal.say)
    terminal.say("Starting Triton; the first run downloads 430 MB of weights.")
    with (
        serve_spec(load_spec(STARTER), serving) as triton,
        Client(triton.addresses.http_url) as client,
    ):
        for photo in photos:
            found = client.detect(photo)
            show_detections(photo.name, found)
            terminal.out.print()
            if photo == photos[0]:
                save_annotated(photo, found, picture)
        for sentence in SENTENCES:
            show_text_result(sentence, client.classify(sentence))
        triton.kill()  # Nobody else knows of it, so there is no request to wait for.
    terminal.out.print(f"\nAnnotated picture: {terminal.printable(picture)}", soft_wrap=True)
    terminal.say("Next: `tritonpipe detect PHOTO`, or `tritonpipe serve` to keep a server running.")
