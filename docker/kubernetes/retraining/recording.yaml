apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilehalo
spec:
  template:
    spec:
      containers:
        - name: tilehalo
          env:
            - {name: TILEHALO_RECORD, value: /data/recordings}
          volumeMounts:
            - {name: data, mountPath: /data/recordings, subPath: recordings}
