apiVersion: batch/v1
kind: CronJob
metadata:
  name: tilehalo-retrain
spec:
  schedule: "0 3 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  jobTemplate:
    spec:
      activeDeadlineSeconds: 14400
      backoffLimit: 1
      # Status 3 is the gate's refusal, which the same data would only earn again.
      podFailurePolicy:
        rules:
          - action: FailJob
            onExitCodes: {containerName: publish, operator: In, values: [3]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: tilehalo-retrain}
        spec:
          restartPolicy: Never
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          initContainers:
            - &step
              name: audience
              image: tilehalo-train:0.1.0
              args: [audience, /data/recordings, --out, /data/audience]
              resources:
                requests: {cpu: "2", memory: 4Gi}
                limits: {cpu: "2", memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: data, mountPath: /data}
                - {name: tmp, mountPath: /tmp}
            - <<: *step
              name: fit
              args: [fit, /data/recordings, --from, shipped, --out, /tmp/bundle]
          containers:
            - <<: *step
              name: publish
              args: [publish, /tmp/bundle, --models, /data/models, --gate, /data/gate]
          volumes:
            - name: data
              persistentVolumeClaim: {claimName: tilehalo}
            - name: tmp
              emptyDir: {}
