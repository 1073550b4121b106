apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: tilehalo
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: tilehalo}
  minReplicas: 2
  maxReplicas: 20
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
  behavior:
    # The streams of a pod that leaves all reconnect to the others.
    scaleDown:
      stabilizationWindowSeconds: 600
      policies:
        - {type: Pods, value: 1, periodSeconds: 120}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: tilehalo
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: tilehalo}
