# kind applies this unless the cluster's configuration disables the default CNI.
apiVersion: v1
kind: ServiceAccount
metadata: {name: pod-network, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pod-network}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pod-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pod-network}
subjects:
  - {kind: ServiceAccount, name: pod-network, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pod-network, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: pod-network}
  template:
    metadata:
      labels: {app: pod-network}
    spec:
      serviceAccountName: pod-network
      hostNetwork: true
      tolerations:
        - operator: Exists
      containers:
        - name: pod-network
          image: localhost/pause:node
          command: [/usr/local/bin/pod-network]
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          securityContext:
            capabilities: {add: [NET_ADMIN]}
          volumeMounts:
            - {name: programs, mountPath: /usr, readOnly: true}
            - {name: cni, mountPath: /etc/cni/net.d}
      volumes:
        - {name: programs, hostPath: {path: /usr}}
        - {name: cni, hostPath: {path: /etc/cni/net.d}}
