apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilehalo
spec:
  template:
    spec:
      containers:
        - name: tilehalo
          image: tilehalo-cuda:0.2.0
          # On CUDA there is one worker, which keeps one core busy at most. The autoscaler measures against the request.
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {cpu: "2", memory: 4Gi, nvidia.com/gpu: "1"}
