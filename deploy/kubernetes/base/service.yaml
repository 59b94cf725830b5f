apiVersion: v1
kind: Service
metadata:
  name: stream-cluster
spec:
  # Headless, with every pod listed, so that Prometheus finds each worker by DNS, also while Kafka is down.
  # The dashboard needs `kubectl port-forward service/stream-cluster 8080`, or `http.token` in the Secret.
  clusterIP: None
  publishNotReadyAddresses: true
  ports:
    - name: http
      port: 8080
      targetPort: http
