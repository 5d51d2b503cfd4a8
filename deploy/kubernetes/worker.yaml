apiVersion: apps/v1
kind: Deployment
metadata:
  name: kiln-worker
spec:
  replicas: 8
  selector:
    matchLabels: { app.kubernetes.io/name: kiln-worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: kiln-worker }
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: { runAsNonRoot: true, fsGroup: 10001 }
      # A worker finishes its jobs before it exits.
      terminationGracePeriodSeconds: 600
      containers:
        - name: worker
          image: kiln:0.2.0
          # At its memory limit the whole container is killed, with every job. So the limit is above
          # what all slots can take together, and a job that needs more than its share fails alone.
          command: [kiln-worker, --toolchain=/opt/llvm/bin, --slots=4, --memory=7GiB, --job-memory=3GiB]
          env:
            - { name: KILN_SERVER, value: "https://kilnd:7878" }
            - { name: KILN_CA, value: /etc/kiln/cert.pem }
            - name: KILN_TOKEN
              valueFrom:
                secretKeyRef: { name: kiln, key: worker-token }
          resources:
            requests: { cpu: "4", memory: 8Gi }
            limits: { memory: 16Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: jobs, mountPath: /var/cache/kiln }
            - { name: certificate, mountPath: /etc/kiln, readOnly: true }
      volumes:
        - { name: jobs, emptyDir: {} }
        - name: certificate
          secret:
            secretName: kiln
            items: [{ key: cert.pem, path: cert.pem }]
