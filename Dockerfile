ARG TRITON_IMAGE=nvcr.io/nvidia/tritonserver:26.09-py3
FROM ${TRITON_IMAGE}

# Our entry point calls this one, so a base image that lacks it should fail now.
RUN test -x /opt/nvidia/nvidia_entrypoint.sh

# Triton's Python backend uses the image's own Python, so the stages go into that.
COPY pyproject.toml README.md LICENSE deploy/entrypoint.sh /tmp/tritonpipe/
COPY backends_src /tmp/tritonpipe/backends_src
RUN python3 -m pip install --no-cache-dir --break-system-packages \
        "/tmp/tritonpipe[stages,onnx-gpu,litert,openvino,console,rest]" \
    && install --mode=755 /tmp/tritonpipe/entrypoint.sh /usr/local/bin/tritonpipe-entrypoint \
    && rm -r /tmp/tritonpipe

# A new volume takes its owner from the folder that it covers.
RUN mkdir /cache && chown triton-server /cache
ENV HF_HOME=/cache/huggingface \
    XDG_CACHE_HOME=/cache \
    TRITONPIPE_MODELS=/models \
    TRITONPIPE_TRITON=/opt/tritonserver
USER triton-server

EXPOSE 8000 8001 8002 8080
# `serve` checks the repository, runs the image's own Triton, and restarts it when a stage fails.
ENTRYPOINT ["tritonpipe-entrypoint"]
CMD ["serve", "--repo", "/model_repository", "--host", "0.0.0.0"]
