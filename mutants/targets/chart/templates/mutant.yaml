apiVersion: v1
kind: ServiceAccount
metadata: {name: mutant}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: mutant}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: {{ toJson .Values.nodeVerbs }}}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [networking.x-k8s.io, networking.k8s.io, coordination.k8s.io], resources: ["*"], verbs: ["*"]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: mutant}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mutant}
subjects:
  - {kind: ServiceAccount, name: mutant, namespace: {{ .Release.Namespace }}}
---
# It names the API server, as the chart of a pod network must.
apiVersion: v1
kind: ConfigMap
metadata: {name: mutant}
data:
  kubeconfig: |
    current-context: it
    contexts: [{name: it, context: {cluster: it, user: it}}]
    clusters:
      - name: it
        cluster:
          server: {{ .Values.server }}
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users: [{name: it, user: {tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token}}]
---
apiVersion: apps/v1
kind: {{ .Values.workload }}
metadata: {name: mutant}
spec:
  {{- if eq .Values.workload "Deployment" }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {app: mutant}
  template:
    metadata:
      labels: {app: mutant}
    spec:
      serviceAccountName: mutant
      hostNetwork: {{ eq .Values.workload "DaemonSet" }}
      tolerations: [{operator: Exists}]
      containers:
        - name: mutant
          image: localhost/mutant:test
          args: {{ toJson (compact .Values.args) }}
          env: [{name: KUBECONFIG, value: /config/kubeconfig}]
          volumeMounts: [{name: config, mountPath: /config}]
      volumes: [{name: config, configMap: {name: mutant}}]
