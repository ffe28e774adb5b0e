services:
  triton:
    ulimits:
      memlock: -1 # for CUDA's pinned memory
    deploy:
      resources:
        reservations:
          devices:
            - driver: nvidia
              count: all
              capabilities: [gpu]
