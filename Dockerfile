# Targets: cpu (the default), gpu, train and netflow. See docs/deploy.md.
ARG BASE=python:3.11.13-slim-bookworm

FROM ${BASE} AS dependencies
RUN python -m venv /opt/uv && /opt/uv/bin/pip install --no-cache-dir uv==0.14.0 \
    && python -m venv --without-pip /opt/flowsieve
ENV PATH=/opt/uv/bin:$PATH VIRTUAL_ENV=/opt/flowsieve UV_CONSTRAINT=/src/constraints.txt \
    UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
COPY pyproject.toml constraints.txt ./
RUN uv pip install -r pyproject.toml

FROM dependencies AS gpu-dependencies
RUN uv pip install -r pyproject.toml --extra gpu

FROM dependencies AS train-dependencies
RUN uv pip install -r pyproject.toml --extra train

# Installed apart from its dependencies, so that a change to the source replaces one small layer.
FROM dependencies AS package
COPY README.md LICENSE ./
COPY service service
COPY training training
RUN uv pip install --no-deps --prefix /package .

FROM ${BASE} AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp flowsieve \
    && install -d -o flowsieve -g flowsieve -m 0700 /data
ENV PATH=/opt/flowsieve/bin:$PATH PYTHONUNBUFFERED=1 \
    FLOWSIEVE_HOST=0.0.0.0 FLOWSIEVE_PORT=8000 FLOWSIEVE_DATA=/data
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s CMD ["python", "-c", "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['FLOWSIEVE_PORT'])); c.request('GET', '/healthz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["flowsieve"]
CMD ["serve"]

FROM runtime AS train
COPY --from=train-dependencies /opt/flowsieve /opt/flowsieve
COPY --from=package /package /opt/flowsieve
COPY deploy/retrain /usr/local/bin/
HEALTHCHECK NONE
CMD ["train", "--help"]

# CUDA and cuDNN come as Python packages, so the host supplies only the driver.
FROM runtime AS gpu
COPY --from=gpu-dependencies /opt/flowsieve /opt/flowsieve
COPY --from=package /package /opt/flowsieve
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

# nfcapd collects NetFlow and IPFIX, and `watch` reads its files through nfdump.
FROM runtime AS netflow
USER 0:0
RUN apt-get update && apt-get install -y --no-install-recommends nfdump \
    && rm -r /var/lib/apt/lists/* && install -d -o flowsieve -g flowsieve -m 0700 /netflow
USER 10001:10001
COPY --from=dependencies /opt/flowsieve /opt/flowsieve
COPY --from=package /package /opt/flowsieve
HEALTHCHECK NONE

FROM runtime AS cpu
COPY --from=dependencies /opt/flowsieve /opt/flowsieve
COPY --from=package /package /opt/flowsieve
