apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-cluster
spec:
  maxUnavailable: 1
  # While Kafka is down no worker is ready, and that should not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: stream-cluster
