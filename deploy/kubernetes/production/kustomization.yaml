# The base, with a secured Kafka and scaling on lag. Needs KEDA in the cluster.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - ../base
  - scaling.yaml

images:
  - name: stream-cluster
    newName: registry.example.com/stream-cluster
    newTag: 0.1.0

configMapGenerator:
  - name: stream-cluster
    behavior: replace
    files: [stream-cluster.toml]
    options:
      disableNameSuffixHash: true

# Each key is a setting's name. The Secret's name ends in a hash, so new credentials replace the pods.
secretGenerator:
  - name: stream-cluster
    envs: [secrets.env]

configurations:
  - keda-references.yaml
