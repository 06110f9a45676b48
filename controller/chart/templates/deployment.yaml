apiVersion: apps/v1
kind: Deployment
metadata:
  name: clustercidr-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "controller.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {{- include "controller.selector" . | nindent 6 }}
  strategy:
    # A new pod may need the host port of the one that it replaces.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  template:
    metadata:
      labels: {{- include "controller.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: clustercidr-controller
      # There is no pod network until this pod has done its work.
      hostNetwork: true
      dnsPolicy: Default
      priorityClassName: {{ .Values.priorityClassName | quote }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --bind-address=:{{ .Values.port }}
            - --log-format={{ .Values.logFormat }}
            {{- with .Values.clusterCIDR }}
            - {{ print "--cluster-cidr=" . | quote }}
            - --node-cidr-mask-size-ipv4={{ $.Values.nodeCIDRMaskSizeIPv4 }}
            - --node-cidr-mask-size-ipv6={{ $.Values.nodeCIDRMaskSizeIPv6 }}
            {{- end }}
            {{- with .Values.serviceClusterIPRange }}
            - {{ print "--service-cluster-ip-range=" . | quote }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- if .Values.apiServer.host }}
          env:
            - name: KUBERNETES_SERVICE_HOST
              value: {{ .Values.apiServer.host | quote }}
            - name: KUBERNETES_SERVICE_PORT
              value: {{ .Values.apiServer.port | quote }}
          {{- end }}
          ports:
            # The host port keeps two replicas off one node.
            - {name: http, containerPort: {{ .Values.port }}, hostPort: {{ .Values.port }}}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 3
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
