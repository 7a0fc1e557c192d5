# Gives Prometheus each pod's address, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: stream-detector
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stream-detector}
  ports:
    - {name: metrics, port: 9464, targetPort: metrics}
---
# Metrics name stations and hosts, and have no password.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: only-prometheus
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
      ports:
        - port: metrics
---
apiVersion: v1
kind: Service
metadata:
  name: console
spec:
  selector: {app.kubernetes.io/component: console}
  ports:
    - {name: console, port: 9480, targetPort: console}
---
# For an Ingress that adds TLS. `kubectl port-forward` needs no policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: console-from-ingress
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/component: console}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: ingress}
      ports:
        - port: console
