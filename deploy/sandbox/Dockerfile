# The image in which the Docker backend runs users' code. It holds nothing of labrack's.
#
#   docker build -t labrack-runtime deploy/sandbox
#
# With no internet, give a BASE in which apt, pip and uv name your mirrors.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS runtime
RUN apt-get update -qq \
    && DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        ca-certificates fasttree fonts-wqy-microhei mafft python3-venv r-base-core r-cran-ggplot2 \
        r-cran-jsonlite samtools \
    && apt-get clean && rm -rf /var/lib/apt/lists/*
COPY requirements.txt /opt/python/
# Libraries' own tests would be a third of the time that compiling takes.
RUN python3 -m venv /opt/python \
    && /opt/python/bin/pip install --quiet --no-cache-dir --target /tmp/uv uv \
    && /tmp/uv/bin/uv pip install --quiet --no-cache --python /opt/python -r /opt/python/requirements.txt \
    && /opt/python/bin/python -m compileall -q -j 0 -x /tests/ /opt/python/lib \
    && rm -r /tmp/uv
ENV PATH=/opt/python/bin:/usr/local/bin:/usr/bin:/bin
CMD ["python3"]
