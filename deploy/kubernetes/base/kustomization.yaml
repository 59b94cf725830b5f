apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml
  - disruption-budget.yaml
  - service.yaml

labels:
  - pairs:
      app.kubernetes.io/name: stream-cluster
    includeSelectors: true

configMapGenerator:
  - name: stream-cluster
    files: [stream-cluster.toml]
    options:
      # Under a steady name, an edit reaches the running pods, which reload it, and replaces none of them.
      disableNameSuffixHash: true
