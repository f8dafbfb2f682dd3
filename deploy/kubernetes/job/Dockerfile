# From the repository's root: docker build -f deploy/kubernetes/job/Dockerfile -t otel-diag-example:1 .
FROM python:3.13.1-slim
COPY pyproject.toml README.md /source/
COPY otel_diag /source/otel_diag
COPY collector /source/collector
COPY examples /examples
RUN pip install --no-cache-dir "/source[example]"
USER 10001
