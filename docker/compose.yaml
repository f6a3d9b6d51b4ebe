# docker compose -f docker/compose.yaml run --rm cpu apex train experiment=smoke out=/runs/try
# DATA=/my/files docker compose -f docker/compose.yaml run --rm cuda apex doctor
name: apex-searcher

x-common: &common
  init: true
  shm_size: 16gb  # Ray's object store and NCCL use it
  environment: [APEX_ENGINE_KEY, APEX_RETRIEVER_TOKEN, HF_TOKEN]

services:
  cpu:
    <<: *common
    image: apex-searcher:cpu
    build: {context: .., dockerfile: docker/cpu.Dockerfile}
    volumes: ["runs:/runs", "models:/home/apex/.cache", "${DATA:-data}:/data"]

  cuda:
    <<: *common
    profiles: [cuda]
    image: apex-searcher:cuda
    build: {context: .., dockerfile: docker/cuda.Dockerfile}
    volumes: ["runs:/runs", "models:/home/ubuntu/.cache", "${DATA:-data}:/data"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

volumes: {runs: {}, models: {}, data: {}}
