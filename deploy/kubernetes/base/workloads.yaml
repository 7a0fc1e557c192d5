# One list, so that the rest can borrow from ingest: YAML's anchors do not reach across documents.
apiVersion: v1
kind: List
items:
  # A StatefulSet's pod keeps its name, so a restarted worker takes its tasks back at once.
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: ingest}
    spec:
      serviceName: stream-detector
      podManagementPolicy: Parallel # Or a pod that cannot start would hold up the change that mends it.
      selector:
        matchLabels: &ingest {app.kubernetes.io/component: ingest}
      template:
        metadata: {labels: *ingest}
        spec: &pod
          automountServiceAccountToken: false
          enableServiceLinks: false # A Service's variables could be taken for settings.
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            seccompProfile: {type: RuntimeDefault}
          volumes:
            - name: tmp
              emptyDir: {sizeLimit: 256Mi}
            - name: kafka
              secret: {secretName: kafka, optional: true, defaultMode: 0440}
          containers:
            - &container
              name: stream-detector
              image: stream-detector
              args: [run, ingest]
              envFrom:
                - configMapRef: {name: settings}
              env:
                - name: STREAM_DETECTOR_WORKER_NAME
                  valueFrom:
                    fieldRef: {fieldPath: metadata.name}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: kafka, mountPath: /etc/kafka, readOnly: true}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              resources:
                requests: {cpu: 250m, memory: 640Mi}
                limits: {memory: 2Gi}
              ports:
                - {name: metrics, containerPort: 9464}
              startupProbe:
                httpGet: {path: /healthz, port: metrics}
                periodSeconds: 2
                failureThreshold: 90
              livenessProbe:
                httpGet: {path: /healthz, port: metrics}
                periodSeconds: 30
                timeoutSeconds: 10
              readinessProbe:
                httpGet: {path: /readyz, port: metrics}
                timeoutSeconds: 5

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: mapper}
    spec:
      serviceName: stream-detector
      podManagementPolicy: Parallel
      selector:
        matchLabels: &mapper {app.kubernetes.io/component: mapper}
      template:
        metadata: {labels: *mapper}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, mapper]

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: reducer}
    spec:
      serviceName: stream-detector
      podManagementPolicy: Parallel
      selector:
        matchLabels: &reducer {app.kubernetes.io/component: reducer}
      template:
        metadata: {labels: *reducer}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, reducer]

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: classifier}
    spec:
      serviceName: stream-detector
      podManagementPolicy: Parallel
      selector:
        matchLabels: &classifier {app.kubernetes.io/component: classifier}
      template:
        metadata: {labels: *classifier}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [run, classifier]

  # Never more than one: a second producer of a source displaces the first.
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: feed}
    spec:
      serviceName: stream-detector
      podManagementPolicy: Parallel
      selector:
        matchLabels: &feed {app.kubernetes.io/component: feed}
      template:
        metadata: {labels: *feed}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [produce, $(SOURCE)]
              resources:
                requests: {cpu: 50m, memory: 256Mi}
                limits: {memory: 1Gi}

  # Never more than one, or people would be told twice.
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: notifier}
    spec:
      serviceName: stream-detector
      podManagementPolicy: Parallel
      selector:
        matchLabels: &notifier {app.kubernetes.io/component: notifier}
      template:
        metadata: {labels: *notifier}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [notify]
              env:
                - name: STREAM_DETECTOR_NOTIFY
                  valueFrom:
                    secretKeyRef: {name: operators, key: notify}
              resources: &small
                requests: {cpu: 50m, memory: 256Mi}
                limits: {memory: 1Gi}

  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: console}
    spec:
      serviceName: stream-detector
      podManagementPolicy: Parallel
      selector:
        matchLabels: &console {app.kubernetes.io/component: console}
      volumeClaimTemplates:
        - metadata: {name: history}
          spec:
            accessModes: [ReadWriteOnce]
            resources:
              requests: {storage: 2Gi}
      template:
        metadata: {labels: *console}
        spec:
          <<: *pod
          containers:
            - <<: *container
              args: [console]
              env:
                - {name: XDG_DATA_HOME, value: /var/lib/stream-detector}
                - {name: STREAM_DETECTOR_CONSOLE_HOST, value: 0.0.0.0}
                - {name: STREAM_DETECTOR_CONSOLE_PORT, value: "9480"}
                - name: STREAM_DETECTOR_CONSOLE_TOKEN
                  valueFrom:
                    secretKeyRef: {name: operators, key: token}
              volumeMounts:
                - {name: tmp, mountPath: /tmp}
                - {name: kafka, mountPath: /etc/kafka, readOnly: true}
                - {name: history, mountPath: /var/lib/stream-detector}
              resources: *small
              ports:
                - {name: console, containerPort: 9480}
              startupProbe:
                httpGet: &answers {path: /healthz, port: console}
                periodSeconds: 2
                failureThreshold: 90
              livenessProbe:
                httpGet: *answers
                periodSeconds: 30
                timeoutSeconds: 10
              readinessProbe:
                httpGet: *answers
                timeoutSeconds: 5

  - apiVersion: batch/v1
    kind: CronJob
    metadata: {name: trainer}
    spec:
      schedule: "@hourly"
      concurrencyPolicy: Forbid
      jobTemplate:
        spec:
          activeDeadlineSeconds: 1800 # In place of probes.
          backoffLimit: 2
          template:
            metadata:
              labels: {app.kubernetes.io/component: trainer}
            spec:
              <<: *pod
              restartPolicy: Never
              containers:
                - <<: *container
                  args: [run, trainer, --once, --no-metrics] # The classifier reports on the model.
                  resources:
                    requests: {cpu: "1", memory: 1Gi}
                    limits: {memory: 4Gi}
                  ports: []
                  startupProbe: null
                  livenessProbe: null
                  readinessProbe: null
