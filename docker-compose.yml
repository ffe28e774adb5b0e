# Runs on the CPU. For a GPU, add: -f docker-compose.yml -f docker-compose.gpu.yml
# For the REST API, the console or Prometheus, add: --profile rest --profile console --profile prometheus
name: tritonpipe

services:
  triton:
    build: .
    image: tritonpipe:local
    restart: unless-stopped
    environment:
      # These six are passed on if they are set in your shell or in .env.
      TRITONPIPE_API_KEY: # guards inference
      HF_TOKEN: # for private and gated models
      HF_HUB_OFFLINE:
      TRITONPIPE_LOG_LEVEL:
      TRITONPIPE_LOG_FORMAT:
      TRITONPIPE_ACCESS_LOG:
      # The folder from which the spec names local weights. By default it has `weights` in it, as
      # the project's folder has. If you set TRITONPIPE_MODELS, it is the mounted folder itself.
      TRITONPIPE_MODELS: /models${TRITONPIPE_MODELS:+/weights}
    ports:
      - 127.0.0.1:8000:8000 # HTTP
      - 127.0.0.1:8001:8001 # gRPC
      - 127.0.0.1:8002:8002 # metrics
    volumes:
      - ./model_repository:/model_repository:ro
      - ${TRITONPIPE_MODELS:-./weights}:/models/weights:ro # local weights
      - weights:/cache # downloaded weights
    # Tensors reach the stages through shared memory, and Docker's default of 64 MB is too little.
    shm_size: 1g
    ulimits:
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

  rest:
    profiles: [rest]
    image: tritonpipe:local
    pull_policy: never # the triton service builds it
    command: [rest, --url, "http://triton:8000", --host, 0.0.0.0, --port, "8080"]
    restart: unless-stopped
    environment:
      TRITONPIPE_API_KEY: # callers must send it, and it is sent on to Triton
      TRITONPIPE_CORS_ORIGIN:
      TRITONPIPE_MAX_BODY_BYTES:
      TRITONPIPE_LOG_LEVEL:
      TRITONPIPE_LOG_FORMAT:
      TRITONPIPE_ACCESS_LOG:
    ports:
      - 127.0.0.1:8080:8080
    depends_on: [triton]
    stop_grace_period: 40s
    healthcheck:
      test:
        - CMD
        - python3
        - -c
        - import urllib.request as u; u.urlopen('http://127.0.0.1:8080/health')
      interval: 10s
      timeout: 10s
      start_period: 10m

  console:
    profiles: [console]
    image: tritonpipe:local
    pull_policy: never # the triton service builds it
    command: [console, --url, "http://triton:8000", --host, 0.0.0.0, --port, "7860"]
    restart: unless-stopped
    environment:
      TRITONPIPE_API_KEY:
    ports:
      - 127.0.0.1:7860:7860
    depends_on: [triton]

  prometheus:
    profiles: [prometheus]
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./deploy/prometheus:/etc/prometheus:ro
      - metrics:/prometheus

volumes:
  weights:
  metrics:
