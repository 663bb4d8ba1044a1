# Measures each GPU node by itself. Set `completions` and `parallelism` to the number of nodes, and `image` to your
# build of the Containerfile. The claim tb-suite-results must allow ReadWriteMany.
# The pod meets the `baseline` Pod Security Standard, which refuses the capability SYS_NICE.
apiVersion: batch/v1
kind: Job
metadata:
  name: tb-suite-measure
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  # A red node is not measured again, and does not end the others.
  backoffLimitPerIndex: 0
  activeDeadlineSeconds: 900
  template:
    metadata:
      labels:
        app: tb-suite-measure
    spec:
      restartPolicy: Never
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app: tb-suite-measure
      containers:
        - name: measure
          image: registry.example/tb-suite:latest
          args:
            - run
            - /etc/tb-suite/scenarios
            - --tag=health
            - --retries=1
            - --host=$(NODE)
            - --out=/results/hosts/$(NODE)
          env:
            - name: NODE
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            limits:
              # All that a node offers. Each partition counts, so eight MI300X in CPX mode are 64.
              amd.com/gpu: 8
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: tb-suite-results
