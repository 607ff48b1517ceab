# Look-up replicas for the deployment in stream-som.yml, whose settings and key they share.
# The pods wait until the Secret has a token:
#   kubectl patch secret stream-som -p "{\"stringData\":{\"lookup-token\":\"$(openssl rand -hex 32)\"}}"
# Applications then ask http://stream-som-lookup:9109, and send that token.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stream-som-lookup
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0}  # a new replica catches up before an old one goes
  selector:
    matchLabels: {app.kubernetes.io/name: stream-som-lookup}
  template:
    metadata:
      labels: {app.kubernetes.io/name: stream-som-lookup}
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: lookup
          image: stream-som:0.2.0
          args:
            - lookup
            - --config=/etc/stream-som/settings.toml
            - --host=0.0.0.0
            - --port=9109
            - --metrics-port=9108
          env:
            - name: STREAM_SOM_SECRET
              valueFrom:
                secretKeyRef: {name: stream-som, key: key}
            - name: STREAM_SOM_LOOKUP_TOKEN
              valueFrom:
                secretKeyRef: {name: stream-som, key: lookup-token}
            - name: STREAM_SOM_KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: stream-som, key: kafka-password, optional: true}
          ports:
            - {name: lookup, containerPort: 9109}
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
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}  # answers until the Service has stopped sending
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 3Gi}  # for the default cap of 10 million visitors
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
apiVersion: v1
kind: Service
metadata:
  name: stream-som-lookup
spec:
  selector: {app.kubernetes.io/name: stream-som-lookup}
  ports:
    - {name: lookup, port: 9109}
---
# Headless, so that Prometheus finds every replica by name, ready or not.
apiVersion: v1
kind: Service
metadata:
  name: stream-som-lookup-metrics
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stream-som-lookup}
  ports:
    - {name: metrics, port: 9108}
