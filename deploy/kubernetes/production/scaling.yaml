apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: stream-cluster
spec:
  scaleTargetRef:
    name: stream-cluster
  # Never 0: a worker that starts has its window to rebuild. KEDA also stops at the number of partitions.
  minReplicaCount: 1
  maxReplicaCount: 8
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change is a rebalance, so neither direction reacts to a short burst.
        scaleUp:
          stabilizationWindowSeconds: 120
        scaleDown:
          stabilizationWindowSeconds: 900
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: kafka.example.com:9093
        topic: events
        consumerGroup: events.clusters
        # Uncommitted events for each worker. Keep it above ten seconds of one worker's share of the stream.
        lagThreshold: "1000000"
        offsetResetPolicy: earliest
        # Lag that does not move, as before the first model, is not helped by more workers.
        excludePersistentLag: "true"
        sasl: scram_sha512
        tls: enable
      authenticationRef:
        name: stream-cluster
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: stream-cluster
spec:
  secretTargetRef:
    - {parameter: username, name: stream-cluster, key: kafka.sasl_plain_username}
    - {parameter: password, name: stream-cluster, key: kafka.sasl_plain_password}
