# From the repository's root: docker build -f docker/cuda.Dockerfile -t apex-searcher:cuda .
# Not NVIDIA's PyTorch image: it ships NVIDIA Apex, which has our import name. vLLM compiles kernels, so it needs devel.
FROM nvidia/cuda:13.0.1-devel-ubuntu24.04

# KubeRay's probes use wget.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends openjdk-21-jdk-headless python3-dev python3-venv wget \
    && rm -rf /var/lib/apt/lists/* \
    && python3 -m venv /opt/venv

ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 VLLM_NO_USAGE_STATS=1
COPY . /opt/apex-searcher
RUN pip install -c /opt/apex-searcher/docker/constraints-cuda.txt '/opt/apex-searcher[vllm,pyserini,rllib]' 'ray[default]==2.61.0' \
    && install -d -o 1000 /runs /data /home/ubuntu/.cache

USER 1000
WORKDIR /runs
CMD ["apex", "doctor"]
