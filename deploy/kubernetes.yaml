# Set the image and the broker's address, then: kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata: { name: nbstream }
data:
  NBSTREAM_KAFKA__BOOTSTRAP_SERVERS: kafka:9092
---
apiVersion: v1
kind: Service
metadata: { name: nbstream, labels: { app: nbstream } }
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a replica that is not ready still has metrics to show
  selector: { app: nbstream }
  ports: [{ name: http, port: 9464, targetPort: http }]
---
apiVersion: apps/v1
kind: StatefulSet # the checkpoints are a second copy of the model, should the lessons topic be lost
metadata: { name: nbstream }
spec:
  serviceName: nbstream
  replicas: 2
  podManagementPolicy: Parallel
  selector: { matchLabels: { app: nbstream } }
  template:
    metadata:
      labels: { app: nbstream }
      annotations: { prometheus.io/scrape: "true", prometheus.io/port: "9464" }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: nbstream } }
      containers:
        - name: nbstream
          image: registry.example.org/nbstream:0.1.0 # where you pushed what deploy/Dockerfile built
          envFrom:
            - configMapRef: { name: nbstream }
            - secretRef: { name: nbstream, optional: true } # such as NBSTREAM_KAFKA__SASL_PASSWORD
          ports: [{ name: http, containerPort: 9464 }]
          startupProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 2, failureThreshold: 90 }
          livenessProbe: { httpGet: { path: /healthz, port: http }, periodSeconds: 10, timeoutSeconds: 5 }
          readinessProbe: { httpGet: { path: /readyz, port: http }, periodSeconds: 5, timeoutSeconds: 5 }
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 1536Mi }
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts: [{ name: model, mountPath: /var/lib/nbstream }]
  volumeClaimTemplates:
    - metadata: { name: model }
      spec:
        accessModes: [ReadWriteOnce]
        resources: { requests: { storage: 1Gi } }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: nbstream }
spec:
  maxUnavailable: 1
  selector: { matchLabels: { app: nbstream } }
