apiVersion: apps/v1
kind: Deployment
metadata: {name: allocator}
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: allocator}
  template:
    metadata:
      labels: {app: allocator}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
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
            - --cluster-cidr={{ pool.ranges | join(',') }}
            # {% if pool.ipv4 %}
            - --node-cidr-mask-size-ipv4={{ pool.maskIPv4 }}
            # {% endif %}{% if pool.ipv6 %}
            - --node-cidr-mask-size-ipv6={{ pool.maskIPv6 }}
            # {% endif %}
