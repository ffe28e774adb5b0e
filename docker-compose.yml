# Runs on the CPU. For a GPU, add: -f docker-compose.yml -f docker-compose.gpu.yml
name: tritonpipe

services:
  triton:
    build: .
    image: tritonpipe:local
    restart: unless-stopped
    ports:
      - 127.0.0.1:8000:8000 # HTTP
      - 127.0.0.1:8001:8001 # gRPC
      - 127.0.0.1:8002:8002 # metrics
    volumes:
      - ./model_repository:/model_repository:ro
      - ${TRITONPIPE_MODELS:-.}:/models:ro # local weights
      - weights:/cache # downloaded weights
    # Tensors reach the stages through shared memory, and Docker's default of 64 MB is too little.
    shm_size: 1g
    ulimits:
      memlock: -1
      stack: 67108864
    stop_grace_period: 40s
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - import urllib.request as u; u.urlopen('http://127.0.0.1:8000/v2/health/ready')
      interval: 10s
      timeout: 5s
      start_period: 10m # the first start downloads the weights

volumes:
  weights:
