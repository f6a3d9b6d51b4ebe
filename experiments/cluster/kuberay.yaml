# kubectl apply -f experiments/cluster/kuberay.yaml, where the KubeRay operator is installed.
# It needs the CUDA image in your registry, and a ReadWriteMany claim `apex-shared` that holds the index.
# A job that fails is tried again on a new cluster, and resumes.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: apex-searcher
spec:
  entrypoint: apex train experiment=apex_7b data.corpus=/shared/wiki out=/shared/runs/apex_7b
  backoffLimit: 3
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    headGroupSpec:
      rayStartParams: {num-gpus: "0", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head  # The command runs here: it reads the data, and writes metrics and predictions.
              image: apex-searcher:cuda
              env:
                - {name: HF_HOME, value: /shared/huggingface}
                - {name: OMP_NUM_THREADS, value: "32"}  # Ray would give a job's entrypoint one thread.
              resources:
                limits: {cpu: "32", memory: 128Gi}
              volumeMounts:
                - {name: shared, mountPath: /shared}
          volumes:
            - {name: shared, persistentVolumeClaim: {claimName: apex-shared}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 1
        rayStartParams: {}
        template:
          spec:
            securityContext: {fsGroup: 1000}
            containers:
              - name: worker
                image: apex-searcher:cuda
                env: [{name: HF_HOME, value: /shared/huggingface}]
                resources:
                  limits: {cpu: "64", memory: 512Gi, nvidia.com/gpu: 8}
                volumeMounts:
                  - {name: shared, mountPath: /shared}
            volumes:
              - {name: shared, persistentVolumeClaim: {claimName: apex-shared}}
