"""Tracks a made-up scene. It needs no server and no model: `python examples/tracking/track.py`."""

from tritonpipe import Detection, Detections, Tracker

FPS = 10


def detect(step: int) -> Detections:
    """A car whose label flickers and which a bus shelter hides for a while, and a passer-by."""
    found = [Detection("person", 0, 0.8, (600 - 5 * step, 200, 640 - 5 * step, 320))]
    if not 12 <= step < 20:
        label, class_id = ("truck", 7) if step % 5 == 0 and step else ("car", 2)
        found.append(Detection(label, class_id, 0.7, (15 * step, 100, 15 * step + 120, 160)))
    return Detections(width=640, height=480, detections=tuple(found))


tracker = Tracker(fps=FPS)
for step in range(30):
    tracked = tracker.update(detect(step))
    if step % 5 == 0:
        names = ", ".join(f"{item.label} #{item.track_id}" for item in tracked.detections)
        print(f"{step / FPS:.1f} s: {names}")
