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
          image: localhost/controller:test
          args:
            - run
            - --leader-elect=false
            - --cluster-cidr={{ pool.ipv4 }}
            - --node-cidr-mask-size={{ mask or pool.maskIPv4 }}
