apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-cluster
spec:
  # No `replicas`: `kubectl scale` or KEDA sets it, and applying this file again leaves it alone.
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A worker needs up to 20 s to finish its writes, commit and leave its group.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: stream-cluster
      containers:
        - name: worker
          image: stream-cluster:0.1.0
          args: [run, --config, /etc/stream-cluster/stream-cluster.toml]
          ports:
            - name: http
              containerPort: 8080
          startupProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /live, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /ready, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            # Threads follow the CPU limit. The second core keeps a refit from slowing the labels.
            limits: {cpu: "2", memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # No `subPath`, which would keep edits from arriving.
            - {name: config, mountPath: /etc/stream-cluster, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/stream-cluster, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: stream-cluster
        - name: secrets
          secret:
            secretName: stream-cluster
            optional: true
            defaultMode: 288 # 0440
        - name: tmp
          emptyDir:
            sizeLimit: 512Mi
