# Learning, plus recording and a nightly retraining.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../learning, cronjob.yaml]
patches:
  - path: recording.yaml
