class Recorder:
    """Does on the CPU what a CUDA graph does: reads fixed inputs and overwrites fixed outputs."""

    count = 0

    def __call__(self, run):
        self.count += 1
        outputs = run()

        def replay():
            for name, value in run().items():
                outputs[name].copy_(value)

        return replay, outputs
