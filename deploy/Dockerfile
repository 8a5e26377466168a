# From the checkout's root:
#   docker build -f deploy/Dockerfile -t salv .
#   docker build -f deploy/Dockerfile -t salv:cuda --build-arg TORCH_INDEX=https://download.pytorch.org/whl/cu130 .
ARG BASE=python:3.11-slim-bookworm

FROM ${BASE} AS build
ARG TORCH_INDEX=https://download.pytorch.org/whl/cpu
ENV PATH=/opt/salv/bin:$PATH PIP_NO_CACHE_DIR=1
WORKDIR /src
# Torch comes first and is then held, since PyPI's build of it brings gigabytes of CUDA.
RUN python -m venv --upgrade-deps /opt/salv \
    && /opt/salv/bin/pip install --index-url "$TORCH_INDEX" torch torchvision \
    && /opt/salv/bin/pip freeze | grep -E '^torch(vision)?==' > torch.txt
COPY . .
RUN pip install --constraint torch.txt . && pip check
RUN python deploy/fetch_weights.py build/weights && chmod -R a+rX build/weights

FROM ${BASE}
RUN apt-get update \
    && apt-get install --yes --no-install-recommends tini \
    && rm -rf /var/lib/apt/lists/* \
    && groupadd --gid 10001 salv \
    && useradd --uid 10001 --gid salv --create-home salv \
    && install -d -o salv -g salv -m 700 /var/lib/salv
COPY --from=build /opt/salv /opt/salv
COPY --from=build /src/build/weights /opt/salv/weights
ENV PATH=/opt/salv/bin:$PATH \
    SALV_HOME=/var/lib/salv \
    SALV_WEIGHTS=/opt/salv/weights/yolo11n.pt \
    SALV_CLASSIFIER_WEIGHTS=/opt/salv/weights/resnet18.safetensors
USER 10001:10001
WORKDIR /home/salv
VOLUME /var/lib/salv
EXPOSE 9090
# The first start compiles the weights before it answers. http.client heeds no proxy setting.
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1', 9090); c.request('GET', '/health'); raise SystemExit(c.getresponse().status != 200)"]
# Process 1 ignores a signal that it has no handler for, so SALV must not be process 1.
ENTRYPOINT ["tini", "--", "salv"]
CMD ["serve", "--host", "0.0.0.0"]
