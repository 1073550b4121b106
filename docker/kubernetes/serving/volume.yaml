# The model store, the audiences and any recordings. Its storage class must have atomic renames and file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tilehalo
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
