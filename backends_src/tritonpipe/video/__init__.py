"""Video in; detections for each frame, and an annotated MP4, out. `pipeline` joins the parts."""
