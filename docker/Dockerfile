# Three images, built from the repository's root:
#   docker build -f docker/Dockerfile --target serve -t tilehalo:0.2.0 .
#   docker build -f docker/Dockerfile --target cuda -t tilehalo-cuda:0.2.0 .
#   docker build -f docker/Dockerfile --target train -t tilehalo-train:0.2.0 .

FROM python:3.11-slim-bookworm AS source
WORKDIR /app
RUN python -m venv venv && mkdir -p data/models data/audience data/recordings
COPY . source

FROM source AS serve-install
RUN venv/bin/pip install --no-cache-dir -c source/constraints.txt ./source

FROM source AS cuda-install
RUN venv/bin/pip install --no-cache-dir -c source/constraints.txt "./source[cuda]"

FROM source AS train-install
RUN venv/bin/pip install --no-cache-dir -c source/constraints.txt "./source[training]"

FROM python:3.11-slim-bookworm AS runtime
# A new named volume takes its owner from the folder that it is mounted over.
COPY --from=source --chown=10001:10001 /app/data /data
ENV PATH=/app/venv/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1
WORKDIR /data
USER 10001:10001

FROM runtime AS train
COPY --from=train-install /app/venv /app/venv
ENTRYPOINT ["tilehalo-train"]
CMD ["--help"]

FROM runtime AS server
ENV TILEHALO_HOST=0.0.0.0 TILEHALO_PORT=8000
EXPOSE 8000
HEALTHCHECK --interval=5s --timeout=3s --start-period=15s CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['TILEHALO_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["tilehalo"]
CMD ["serve"]

# CUDA and cuDNN come as wheels; NVIDIA's container runtime supplies the driver.
FROM server AS cuda
COPY --from=cuda-install /app/venv /app/venv
ENV TILEHALO_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility

# Last, so that it is what a build with no --target gives.
FROM server AS serve
COPY --from=serve-install /app/venv /app/venv
