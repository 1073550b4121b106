# Serving on a GPU. Name it under `components:` beside any of the other folders.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: gpu.yaml
