# Judges the nodes against each other, once tb-suite-measure has ended. The ConfigMap tb-suite-nodes lists them.
apiVersion: batch/v1
kind: Job
metadata:
  name: tb-suite-fleet
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: fleet
          image: registry.example/tb-suite:latest
          args: [fleet, /results/hosts, --host-list=/nodes/hosts.txt, --max-age=1h, --out=/results/fleet]
          volumeMounts:
            - name: results
              mountPath: /results
            - name: nodes
              mountPath: /nodes
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: tb-suite-results
        - name: nodes
          configMap:
            name: tb-suite-nodes
