# Watches NOAA's buoys. Fill in the image, Kafka's address and the user.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stream-detector-sensors
resources: [../base]

images:
  - {name: stream-detector, newName: registry.example/stream-detector, newTag: 0.1.0}

configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - STREAM_DETECTOR_BOOTSTRAP_SERVERS=kafka.example:9093
      - STREAM_DETECTOR_SASL_USERNAME=sensors
      - STREAM_DETECTOR_PIPELINE=sensors
      - STREAM_DETECTOR_CONSOLE_URL=http://localhost:9480
      - STREAM_DETECTOR_CONTACT=
      - SOURCE=ndbc:all

# Only flows are classified.
patches:
  - patch: "{$patch: delete, apiVersion: apps/v1, kind: StatefulSet, metadata: {name: classifier}}"
  - patch: "{$patch: delete, apiVersion: batch/v1, kind: CronJob, metadata: {name: trainer}}"
