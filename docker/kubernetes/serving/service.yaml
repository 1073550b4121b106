apiVersion: v1
kind: Service
metadata:
  name: tilehalo
spec:
  selector: {app.kubernetes.io/name: tilehalo}
  ports:
    - {name: http, port: 80, targetPort: http}
