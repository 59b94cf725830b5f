# Tells kustomize where KEDA's resources name others, so that they follow a hash, a prefix or a suffix.
nameReference:
  - kind: Secret
    fieldSpecs:
      - {kind: TriggerAuthentication, path: spec/secretTargetRef/name}
  - kind: Deployment
    fieldSpecs:
      - {kind: ScaledObject, path: spec/scaleTargetRef/name}
  - kind: TriggerAuthentication
    fieldSpecs:
      - {kind: ScaledObject, path: spec/triggers/authenticationRef/name}
