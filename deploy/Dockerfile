# orca, as a base for your project's image. In the root of the clone:
#   docker build -f deploy/Dockerfile -t orca .
FROM python:3.11-slim

COPY pyproject.toml README.md requirements/dev.txt /src/
COPY orca /src/orca
ARG EXTRAS=postgres,kubernetes
RUN pip install --no-cache-dir --constraint /src/dev.txt "/src[${EXTRAS}]" \
    && useradd --uid 10001 --user-group --create-home orca \
    && install -d -o orca -g orca /project

# A number, since Kubernetes can't tell from a name that the user isn't root.
USER 10001:10001
WORKDIR /project
CMD ["orca", "run"]
