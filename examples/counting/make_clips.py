"""Writes two short clips, in which a photo of a person slides across a 640x360 picture."""

import av
import numpy as np
from PIL import Image

from tritonpipe.vision.sample import SAMPLE_PATH


def write_clip(path: str, lefts: range) -> None:
    """One frame for each position of the photo's left edge, at 10 frames a second."""
    photo = Image.open(SAMPLE_PATH).resize((240, 240))
    with av.open(path, "w") as file:
        video = file.add_stream("libx264", 10, width=640, height=360)
        for left in lefts:
            picture = Image.new("RGB", (640, 360), "gray")
            picture.paste(photo, (left, 120))
            file.mux(video.encode(av.VideoFrame.from_ndarray(np.asarray(picture), "rgb24")))
        file.mux(video.encode(None))


if __name__ == "__main__":
    write_clip("rightwards.mp4", range(0, 400, 20))
    write_clip("leftwards.mp4", range(400, 0, -20))
