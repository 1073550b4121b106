# Serving, with streams joining their video's audience. It is apart because head motion can identify a person.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../serving]
patches:
  - path: learning.yaml
