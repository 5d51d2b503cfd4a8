scrape_configs:
  - job_name: kiln
    scheme: https
    static_configs:
      - targets: ["kilnd:7878"]
    # A token with the role `read`.
    authorization: { credentials_file: /etc/prometheus/kiln-token }
    tls_config: { ca_file: /etc/prometheus/kiln-cert.pem }
