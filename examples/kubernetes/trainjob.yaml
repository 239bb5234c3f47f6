# The same job for Kubeflow Trainer, whose torch runtime sets the PET_ variables that Lockstep reads.
# The claim `workspace` holds job.yaml and the data, and gets the run folder.
#   kubectl create secret generic lockstep --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl apply -f trainjob.yaml
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: train
spec:
  runtimeRef: {name: torch-distributed}
  trainer:
    image: lockstep:cuda
    numNodes: 2
    command: [lockstep]
    args: [train, job.yaml, --max-restarts=3, --shutdown-timeout=100]
    env:
      - name: LOCKSTEP_SECRET
        valueFrom: {secretKeyRef: {name: lockstep, key: secret}}
    resourcesPerNode:
      limits: {nvidia.com/gpu: "8"}
  runtimePatches:
    - manager: example.com/lockstep
      trainingRuntimeSpec:
        template:
          spec:
            replicatedJobs:
              - name: node
                template:
                  spec:
                    template:
                      spec:
                        terminationGracePeriodSeconds: 120
                        securityContext: {fsGroup: 1000}
                        containers:
                          - name: node
                            volumeMounts:
                              - {name: workspace, mountPath: /workspace}
                              - {name: shm, mountPath: /dev/shm}
                        volumes:
                          - name: workspace
                            persistentVolumeClaim: {claimName: workspace}
                          - name: shm
                            emptyDir: {medium: Memory}
