# The model store, the audiences and any recordings. Its storage class must have atomic renames and file locks.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tilehalo
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
---
# Kubernetes does not apply `fsGroup` to a ReadWriteMany volume unless its driver asks for that, and the folders of a
# `subPath` are made as root. This hands them to the user that the other pods run as.
apiVersion: batch/v1
kind: Job
metadata:
  name: tilehalo-volume
spec:
  ttlSecondsAfterFinished: 60 # a Job cannot be changed, so it must be gone before the next apply
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      containers:
        - name: folders
          image: tilehalo:0.2.0
          command: [install, -d, -m, "0770", -o, "10001", -g, "10001", /data/models, /data/audience, /data/recordings]
          resources:
            requests: {cpu: 10m, memory: 16Mi}
            limits: {memory: 64Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [CHOWN, DAC_OVERRIDE, FOWNER]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: tilehalo}
