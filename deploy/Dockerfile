# From the top of the repository: docker build -f deploy/Dockerfile -t stream-cluster .

FROM python:3.11-slim-bookworm AS build
ARG EXTRAS=avro,protobuf,text
WORKDIR /src
COPY pyproject.toml constraints.txt README.md ./
COPY stream_cluster stream_cluster
RUN python -m venv /opt/stream-cluster \
    && /opt/stream-cluster/bin/pip install --no-cache-dir --constraint constraints.txt ".[${EXTRAS}]"
COPY deploy/docker/ /opt/stream-cluster/bin/
RUN /opt/stream-cluster/bin/compile-kernels

FROM python:3.11-slim-bookworm
# Numba finds a kernel by the path of its source, so the folder keeps its name.
COPY --from=build /opt/stream-cluster /opt/stream-cluster
# The probes and metrics are open. The dashboard needs STREAM_CLUSTER_HTTP__TOKEN, or a forward to loopback.
ENV PATH=/opt/stream-cluster/bin:$PATH \
    HF_HOME=/tmp/huggingface \
    STREAM_CLUSTER_HTTP__HOST=0.0.0.0
# The worker reads stream-cluster.toml from its working folder.
WORKDIR /etc/stream-cluster
USER 10001:10001
EXPOSE 8080
HEALTHCHECK --start-period=60s CMD ["python", "-c", "import urllib.request as r; r.build_opener(r.ProxyHandler({})).open('http://127.0.0.1:8080/live', timeout=5)"]
ENTRYPOINT ["/opt/stream-cluster/bin/entrypoint"]
CMD ["run"]
