# CPU:  docker build -f deploy/Dockerfile -t ringfence:cpu .
# CUDA: docker build -f deploy/Dockerfile -t ringfence:cuda --build-arg TORCH_BACKEND=cu130 .
# torch's CUDA wheels carry their libraries, so both forms share one base image.
FROM python:3.11-slim AS build
ARG TORCH_BACKEND=cpu
RUN pip install --no-cache-dir uv && python -m venv --without-pip /opt/ringfence
ENV VIRTUAL_ENV=/opt/ringfence UV_COMPILE_BYTECODE=1 UV_NO_CACHE=1
WORKDIR /src
# The dependencies first, so that a change to the source does not fetch torch again.
COPY pyproject.toml constraints.txt ./
RUN uv pip install --torch-backend "$TORCH_BACKEND" --constraints constraints.txt \
    --requirements pyproject.toml --extra console --extra fast --extra msk --extra postgres \
    --extra registry --extra s3
COPY . .
RUN uv pip install --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 ringfence && install --directory --owner ringfence /models
COPY --from=build /opt/ringfence /opt/ringfence
USER 10001
ENV PATH=/opt/ringfence/bin:$PATH RINGFENCE_STORE=/models RINGFENCE_METRICS_HOST=0.0.0.0
# GKE mounts the NVIDIA driver here, and does not tell the linker.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64
EXPOSE 8464 9464
ENTRYPOINT ["ringfence"]
CMD ["worker"]
