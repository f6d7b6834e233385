# labrack's images, as the targets gateway, research, hpc, sandbox and redis. They are in one file so
# that the packages which several of them need are in layers that they share.
#
#   docker build --file deploy/Dockerfile --target gateway .

# Debian 12, or an image made from it.
ARG BASE=debian:bookworm-slim
# What holds /opt/nextflow: the stage below, or an image of yours.
ARG NEXTFLOW=nextflow-from-maven

FROM ${BASE} AS debian
COPY deploy/install-debs /usr/local/sbin/
RUN useradd --uid 10001 --user-group --home-dir /home/labrack labrack \
    && install -d -m 700 -o labrack -g labrack /data /home/labrack /run/redis

FROM debian AS python
RUN install-debs ca-certificates python3


# Stages that only prepare. Later ones mount what they need of these, and keep none of it.

FROM python AS uv
RUN install-debs python3-venv
COPY constraints.txt /source/
RUN python3 -m venv /uv && /uv/bin/pip install --quiet --constraint /source/constraints.txt uv
ENV PATH=/uv/bin:$PATH UV_NO_CACHE=1
WORKDIR /source
COPY pyproject.toml ./

# Apart from the source, so that a change to that installs no dependency again.
FROM uv AS requirements
COPY shared/pyproject.toml shared/
COPY gateway/pyproject.toml gateway/
COPY servers/research/pyproject.toml servers/research/
COPY servers/hpc/pyproject.toml servers/hpc/
COPY servers/sandbox/pyproject.toml servers/sandbox/
RUN mkdir /pins && for package in gateway servers/*; do \
        list=/pins/$(basename $package); \
        uv pip compile --quiet --no-header --no-annotate --constraints constraints.txt \
            --no-emit-package labrack-shared --output-file $list $package/pyproject.toml \
        && sort -o $list $list || exit; \
    done \
    && uv pip compile --quiet --no-header --no-annotate --constraints constraints.txt \
        --extra server --output-file /pins/server shared/pyproject.toml \
    && cd /pins \
    && comm -12 hpc sandbox >boxes \
    && comm -12 boxes research >analysis \
    && sort server | comm -12 - gateway >common

FROM uv AS wheels
COPY shared shared
COPY gateway gateway
COPY servers servers
RUN for package in shared gateway servers/*; do \
        uv build --quiet --wheel --out-dir /wheels/$(basename $package) $package || exit; \
    done \
    && for name in gateway research hpc sandbox; do cp /wheels/shared/*.whl /wheels/$name; done
# Each image gets every part's settings, so that it can refuse a key that none of them has.
RUN for module in gateway/src/*/settings.py servers/*/src/*/settings.py; do \
        package=$(dirname $module); \
        install -D -m 644 -t /settings/$(basename $package) $module $package/__init__.py || exit; \
    done

FROM debian AS nextflow-from-maven
RUN install-debs maven openjdk-17-jre-headless procps
WORKDIR /opt/nextflow
COPY gateway/src/labrack_cli/installers/install-nextflow ./
RUN mkdir -p .venv/bin && ./install-nextflow

FROM ${NEXTFLOW} AS nextflow


# What all four packages need; what the three servers need, to start and then for their tools; and
# what code finds in a box, whether the sandbox or the hpc server started it.

FROM python AS common
# Not ENV, which would also reach the uv that the hpc server runs.
ARG VIRTUAL_ENV=/opt/labrack UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1
ENV PATH=/opt/labrack/bin:$PATH LANG=C.UTF-8 LABRACK_DATA_DIR=/data LABRACK_HOST=0.0.0.0
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/common,target=/pins \
    python3 -m venv --without-pip /opt/labrack && uv pip install --quiet --no-deps -r /pins
COPY deploy/answers /usr/local/bin/
EXPOSE 8000
HEALTHCHECK --interval=5s --start-period=3m CMD ["answers", "8000", "/healthz"]

FROM common AS server
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/server,target=/pins \
    uv pip install --quiet --no-deps -r /pins

FROM server AS analysis
# 0 makes a build quicker, and each first use of a scientific library slower.
ARG COMPILE_BYTECODE=1
ARG UV_COMPILE_BYTECODE=$COMPILE_BYTECODE
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/analysis,target=/pins \
    uv pip install --quiet --no-deps -r /pins

FROM analysis AS boxes
RUN install-debs bubblewrap fasttree fonts-wqy-microhei mafft r-base-core r-cran-ggplot2 \
    r-cran-jsonlite samtools
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/boxes,target=/pins \
    uv pip install --quiet --no-deps -r /pins


FROM common AS gateway
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/gateway,target=/pins \
    uv pip install --quiet --no-deps -r /pins \
    && install -d -m 700 -o labrack -g labrack /data/keys /data/audit /data/gateway
COPY --from=wheels /settings /opt/labrack/lib/python3.11/site-packages/
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=wheels,source=/wheels/gateway,target=/wheels \
    uv pip install --quiet --no-deps /wheels/*.whl
USER 10001:10001
HEALTHCHECK --interval=5s --start-period=3m CMD ["answers", "8000", "/readyz"]
CMD ["labrack-gateway"]

FROM analysis AS research
RUN install-debs ncbi-blast+ tesseract-ocr
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/research,target=/pins \
    uv pip install --quiet --no-deps -r /pins
COPY --from=wheels /settings /opt/labrack/lib/python3.11/site-packages/
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=wheels,source=/wheels/research,target=/wheels \
    uv pip install --quiet --no-deps /wheels/*.whl
USER 10001:10001
CMD ["labrack-research", "--http"]

FROM boxes AS hpc
# BLAST+ is for the shipped `blast` pipeline.
RUN install-debs git ncbi-blast+ openjdk-17-jre-headless procps
COPY --from=nextflow /opt/nextflow/.venv /opt/nextflow/.venv
ENV PATH=$PATH:/opt/nextflow/.venv/bin
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/hpc,target=/pins \
    uv pip install --quiet --no-deps -r /pins
COPY --from=wheels /settings /opt/labrack/lib/python3.11/site-packages/
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=wheels,source=/wheels/hpc,target=/wheels \
    uv pip install --quiet --no-deps /wheels/*.whl
USER 10001:10001
CMD ["labrack-hpc", "--http"]

FROM boxes AS sandbox
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=requirements,source=/pins/sandbox,target=/pins \
    uv pip install --quiet --no-deps -r /pins
COPY --from=wheels /settings /opt/labrack/lib/python3.11/site-packages/
RUN --mount=from=uv,source=/uv/bin/uv,target=/usr/local/bin/uv \
    --mount=from=wheels,source=/wheels/sandbox,target=/wheels \
    uv pip install --quiet --no-deps /wheels/*.whl
USER 10001:10001
CMD ["labrack-sandbox", "--http"]

# It opens no port, so it needs no password. A write is on the disk before it is acknowledged.
FROM debian AS redis
RUN install-debs redis-server
USER 10001:10001
HEALTHCHECK --interval=5s CMD ["redis-cli", "-e", "-s", "/run/redis/socket", "ping"]
CMD ["redis-server", "--port", "0", "--unixsocket", "/run/redis/socket", "--unixsocketperm", "600", \
    "--dir", "/data", "--appendonly", "yes", "--appendfsync", "always"]
