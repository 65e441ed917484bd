apiVersion: 1
providers:
  - name: nbstream
    options: { path: /etc/grafana/dashboards }
