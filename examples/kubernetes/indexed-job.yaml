# Two nodes of eight GPUs. The claim `workspace` holds job.yaml and the data, and gets the run folder.
#   kubectl create secret generic lockstep --from-literal=secret="$(openssl rand -hex 32)"
#   kubectl apply -f indexed-job.yaml
apiVersion: v1
kind: Service
metadata:
  name: train
spec:
  clusterIP: None # gives each pod the name train-INDEX.train
  publishNotReadyAddresses: true
  selector:
    batch.kubernetes.io/job-name: train
---
apiVersion: batch/v1
kind: Job
metadata:
  name: train
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 10
  podFailurePolicy:
    rules:
      - action: Ignore # a preemption is no failure
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: Ignore # nor is a job that has saved and stopped
        onExitCodes: {operator: In, values: [75]}
      - action: FailJob # bad input
        onExitCodes: {operator: In, values: [2]}
  template:
    spec:
      subdomain: train
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      securityContext: {fsGroup: 1000}
      containers:
        - name: node
          image: lockstep:cuda
          command: [lockstep]
          args:
            - train
            - job.yaml
            - --nnodes=2
            - --node-rank=$(JOB_COMPLETION_INDEX)
            - --master-addr=train-0.train
            - --max-restarts=3
            - --shutdown-timeout=100
          env:
            - name: LOCKSTEP_SECRET
              valueFrom: {secretKeyRef: {name: lockstep, key: secret}}
          resources:
            limits: {nvidia.com/gpu: "8"}
          volumeMounts:
            - {name: workspace, mountPath: /workspace}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: workspace
          persistentVolumeClaim: {claimName: workspace}
        - name: shm
          emptyDir: {medium: Memory}
