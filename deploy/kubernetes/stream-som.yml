# Push the image from deploy/Dockerfile, name it below, set the brokers and topics, and apply.
# The Secret starts empty, and the pods wait until it has a key:
#   kubectl patch secret stream-som -p "{\"stringData\":{\"key\":\"$(openssl rand -hex 32)\"}}"
apiVersion: v1
kind: Secret
metadata:
  name: stream-som
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: stream-som
data:
  settings.toml: |
    [kafka]
    bootstrap_servers = "kafka:9092"
    input_topic = "access-log"
    output_topic = "assignments"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-som
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: stream-som}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-som}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 90
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: stream-som
          image: stream-som:0.2.0
          args: [serve, --config, /etc/stream-som/settings.toml]
          env:
            - name: STREAM_SOM_SECRET
              valueFrom:
                secretKeyRef: {name: stream-som, key: key}
            - name: STREAM_SOM_KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: stream-som, key: kafka-password, optional: true}
          ports:
            - {name: metrics, containerPort: 9108}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 30
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 4Gi}  # for the default cap of 10 million visitors
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/stream-som, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: stream-som}
        - name: scratch
          emptyDir: {}
---
# Headless, so that Prometheus finds every instance by name, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: stream-som
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stream-som}
  ports:
    - {name: metrics, port: 9108}
