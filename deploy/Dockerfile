FROM python:3.12-slim

COPY . /src
RUN pip install --no-cache-dir --constraint /src/constraints.txt '/src[fast]' \
    && useradd --uid 10001 ringfence \
    && install --directory --owner ringfence /models

USER 10001
ENV RINGFENCE_STORE=/models
ENTRYPOINT ["ringfence"]
CMD ["worker"]
