# From the top of the checkout: docker build -f deploy/Dockerfile -t stream-som .
FROM python:3.13-slim

ENV NUMBA_CACHE_DIR=/tmp/kernels PIP_NO_CACHE_DIR=1

COPY pyproject.toml constraints.txt README.md /src/
COPY stream_som /src/stream_som
RUN pip install --constraint /src/constraints.txt "/src[confluent]" && rm -r /src

# Only /tmp is written. Keep it as a volume, and kernels compile once and not at each start.
USER 10001:10001
ENV STREAM_SOM_SERVE_METRICS_HOST=0.0.0.0
EXPOSE 9108 9109
HEALTHCHECK --start-period=3m CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:9108/healthz')"]
ENTRYPOINT ["stream-som"]
CMD ["--help"]
