apiVersion: apps/v1
kind: Deployment
metadata: {name: allocator}
spec:
  selector:
    matchLabels: {app: allocator}
  template:
    metadata:
      labels: {app: allocator}
    spec:
      nodeSelector: {node-role.kubernetes.io/control-plane: ""}
      containers:
        - name: allocator
          image: registry.k8s.io/kube-controller-manager:v{{ version }}
          command:
            - kube-controller-manager
            - --controllers=nodeipam
            - --allocate-node-cidrs
            - --leader-elect=false
            - --secure-port=0
            - --cluster-cidr={{ pool.ipv4 }}
            - --node-cidr-mask-size={{ pool.maskIPv4 }}
