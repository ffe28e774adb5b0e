"""Pictures and boxes, in numpy, Pillow and OpenCV. Nothing here knows torch or Triton."""
