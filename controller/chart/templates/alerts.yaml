{{- if (.Values.alerts).enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: clustercidr-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "controller.monitoringLabels" (list . .Values.alerts.labels) | nindent 4 }}
spec:
  groups:
    - name: clustercidr-controller
      # Every replica reports the cluster's state. Taking the highest keeps an alert going through a change of leader.
      rules:
        - alert: ClusterCIDRPoolNearlyFull
          expr: >-
            max by (pool) (clustercidr_pool_used{pool!~{{ .Values.alerts.ignoredPools | default "" | quote }}}
            / clustercidr_pool_capacity) >= {{ .Values.alerts.poolFullPercent | default 90 }} / 100
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: {{`"ClusterCIDR {{ $labels.pool }} is {{ $value | humanizePercentage }} full."`}}
        - alert: ClusterCIDRNodesWaiting
          expr: max(clustercidr_waiting_nodes) > 0
          for: 5m
          labels: {severity: critical}
          annotations:
            summary: {{`"Nodes without pod CIDRs: {{ $value }}. Their Events say why."`}}
        - alert: ClusterCIDRConflict
          expr: max(clustercidr_conflicting_nodes) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: {{`"Nodes whose pod CIDRs overlap other addresses: {{ $value }}. See the CIDRConflict Events."`}}
        - alert: ClusterCIDRNoLeader
          expr: absent(clustercidr_leader == 1)
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: No replica of clustercidr-controller leads, or none is scraped.
        - alert: ClusterCIDRStaleView
          expr: clustercidr_stalled{reason="StaleView"} == 1
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.instance }} cannot follow the cluster. Its /readyz says why."`}}
        - alert: ClusterCIDRStalled
          expr: clustercidr_stalled{reason!="StaleView"} == 1
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: {{`"{{ $labels.instance }} is stalled: {{ $labels.reason }}. Its /readyz says why."`}}
{{- end }}
