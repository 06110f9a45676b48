{{/* A cluster has one allocator, so names are fixed rather than taken from the release. */}}
{{- define "controller.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
{{- end }}

{{- define "controller.labels" -}}
{{ include "controller.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The rest of a binding that grants the role of the same name. Takes the root context, the role's kind and name. */}}
{{- define "controller.grant" -}}
{{- $root := index . 0 -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: {{ $root.Chart.Name }}
    namespace: {{ $root.Release.Namespace | quote }}
{{- end }}
