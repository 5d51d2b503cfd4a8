apiVersion: v1
kind: Service
metadata:
  name: kilnd
spec:
  selector: { app.kubernetes.io/name: kilnd }
  ports:
    - { name: https, port: 7878 }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: kilnd
spec:
  # One daemon owns the cache and the queue.
  replicas: 1
  serviceName: kilnd
  selector:
    matchLabels: { app.kubernetes.io/name: kilnd }
  template:
    metadata:
      labels: { app.kubernetes.io/name: kilnd }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: kilnd
          image: kiln:0.2.0
          command:
            - kilnd
            - --listen=0.0.0.0:7878
            - --tls-cert=/etc/kiln/cert.pem
            - --tls-key=/etc/kiln/key.pem
            - --tokens=/etc/kiln/tokens
          env:
            - { name: KILN_CACHE_SIZE, value: 90GiB }
          ports:
            - { name: https, containerPort: 7878 }
          # Kubernetes' gRPC probe speaks no TLS.
          readinessProbe:
            tcpSocket: { port: https }
          resources:
            requests: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: cache, mountPath: /var/cache/kiln }
            - { name: secrets, mountPath: /etc/kiln, readOnly: true }
      volumes:
        - name: secrets
          secret: { secretName: kiln }
  volumeClaimTemplates:
    - metadata: { name: cache }
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 100Gi }
