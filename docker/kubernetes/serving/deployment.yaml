apiVersion: apps/v1
kind: Deployment
metadata:
  name: tilehalo
spec:
  # No `replicas`: the autoscaler owns it, and each apply would reset it.
  selector:
    matchLabels: {app.kubernetes.io/name: tilehalo}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 25%}
  template:
    metadata:
      labels: {app.kubernetes.io/name: tilehalo}
    spec:
      # Otherwise the Service named tilehalo sets TILEHALO_PORT to a tcp:// address in every pod.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: tilehalo}
      containers:
        - name: tilehalo
          image: tilehalo:0.2.0
          # It goes on answering for 10 s after SIGTERM, while the pod leaves the Service's endpoints.
          args: [serve, --models, /data/models, --audience, /data/audience, --drain-s, "10"]
          env:
            - name: TILEHALO_API_KEY
              valueFrom:
                secretKeyRef: {name: tilehalo, key: api-key}
          ports:
            - {name: http, containerPort: 8000}
          # One worker starts for each core of the limit.
          resources:
            requests: {cpu: "2", memory: 1Gi}
            limits: {cpu: "2", memory: 2Gi}
          startupProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data/models, subPath: models, readOnly: true}
            - {name: data, mountPath: /data/audience, subPath: audience, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: tilehalo}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 64Mi}
