# Watches the flows that arrive on flows.records. Fill in the image, Kafka's address and the user.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: stream-detector-flows
resources: [../base]

images:
  - {name: stream-detector, newName: registry.example/stream-detector, newTag: 0.1.0}

configMapGenerator:
  - name: settings
    behavior: merge
    literals:
      - STREAM_DETECTOR_BOOTSTRAP_SERVERS=kafka.example:9093
      - STREAM_DETECTOR_SASL_USERNAME=flows
      - STREAM_DETECTOR_PIPELINE=flows
      - STREAM_DETECTOR_CONSOLE_URL=http://localhost:9480

replicas:
  - {name: mapper, count: 2}

# The probes send their own flows.
patches:
  - patch: "{$patch: delete, apiVersion: apps/v1, kind: StatefulSet, metadata: {name: feed}}"
