ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:26.09-py3
FROM ${TRITON_IMAGE}

# Triton's Python backend uses the image's own Python, so the stages go into that.
COPY pyproject.toml README.md LICENSE /tmp/tritonpipe/
COPY backends_src /tmp/tritonpipe/backends_src
RUN python3 -m pip install --no-cache-dir --break-system-packages "/tmp/tritonpipe[stages,onnx]" \
    && rm -r /tmp/tritonpipe

# A new volume takes its owner from the folder that it covers.
RUN mkdir /cache && chown triton-server /cache
ENV HF_HOME=/cache/huggingface \
    XDG_CACHE_HOME=/cache \
    TRITONPIPE_MODELS=/models \
    OPENBLAS_NUM_THREADS=1
USER triton-server

EXPOSE 8000 8001 8002
CMD ["tritonserver", \
     "--model-repository=/model_repository", \
     "--model-control-mode=none", \
     "--disable-auto-complete-config", \
     "--http-max-input-size=134217728"]
