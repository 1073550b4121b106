apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilehalo
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: tilehalo}
  template:
    spec:
      containers:
        - name: tilehalo
          env:
            - {name: TILEHALO_RECORD, value: /data/recordings}
          volumeMounts:
            - {name: data, mountPath: /data/recordings, subPath: recordings}
