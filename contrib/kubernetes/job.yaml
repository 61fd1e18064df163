apiVersion: batch/v1
kind: Job
metadata:
  name: agentsbx-example
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        agentsbx.timeout: 2m
        agentsbx.session: job-example
    spec:
      runtimeClassName: agentsbx
      restartPolicy: Never
      containers:
        - name: task
          image: busybox:1.36
          command: [sh, -c, 'echo "uid $(id -u), interfaces:" $(ls /sys/class/net)']
          resources:
            limits:
              memory: 256Mi
              cpu: 500m
