{{- if (.Values.podMonitor).enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: clustercidr-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "controller.monitoringLabels" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels: {{- include "controller.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - {port: http, path: /metrics}
{{- end }}
