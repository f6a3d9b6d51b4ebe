# From the repository's root: docker build -f docker/cpu.Dockerfile -t apex-searcher:cpu .
FROM python:3.11-slim-bookworm

ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
COPY . /opt/apex-searcher
# On Linux, pip's own choice of torch brings gigabytes of CUDA libraries. To do without them, give the index of torch's
# CPU builds: --build-arg PIP_EXTRA_INDEX_URL=...
ARG PIP_EXTRA_INDEX_URL
RUN pip install -c /opt/apex-searcher/constraints.txt '/opt/apex-searcher[rllib]' \
    && useradd --create-home --uid 1000 apex \
    && install -d -o apex /runs /data /home/apex/.cache

USER 1000
WORKDIR /runs
CMD ["apex", "doctor"]
