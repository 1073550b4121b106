# Serving, plus recording and a nightly retraining. It is apart because head motion can identify a person.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../serving, cronjob.yaml]
patches:
  - path: recording.yaml
