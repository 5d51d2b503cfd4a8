apiVersion: apps/v1
kind: Deployment
metadata:
  name: kiln-worker
spec:
  replicas: 4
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
          command: [kiln-worker, --toolchain=/opt/llvm/bin, --slots=8, --memory=14GiB]
          env:
            - { name: KILN_SERVER, value: "https://kilnd:7878" }
            - { name: KILN_CA, value: /etc/kiln/cert.pem }
            - name: KILN_TOKEN
              valueFrom:
                secretKeyRef: { name: kiln, key: worker-token }
          resources:
            requests: { cpu: "8", memory: 16Gi }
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
