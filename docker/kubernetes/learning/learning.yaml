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
            - {name: TILEHALO_LEARN, value: "true"}
          volumeMounts:
            - {mountPath: /data/audience, readOnly: false}
