# Prints a node, a pod and an Event, in which audit-cluster.awk fills in what stands between two carets. With $size == "full" they
# have the fields that a kubelet and a Deployment give them, and otherwise only those that an audit reads.
def time: "2026-01-01T00:00:00Z";
def digest: "sha256:" + "0123456789abcdef" * 4;

def node: {
  apiVersion: "v1", kind: "Node",
  metadata: {name: "node-^node^", resourceVersion: "1^node^"},
  spec: {podCIDR: "^block^.0/24", podCIDRs: ["^block^.0/24"]},
  status: {addresses: [{address: "^host^", type: "InternalIP"}], allocatable: {pods: "110"}}
};

def pod: {
  apiVersion: "v1", kind: "Pod",
  metadata: {name: "web-^node^-^pod^", namespace: "team-^pod^", resourceVersion: "2^node^"},
  spec: {nodeName: "node-^node^"},
  status: {hostIP: "^host^", phase: "Running", podIP: "^block^.^pod^", podIPs: [{ip: "^block^.^pod^"}]}
};

def event: {
  apiVersion: "v1", kind: "Event",
  metadata: {name: "web-^node^-^pod^.1", namespace: "team-^pod^", resourceVersion: "3^node^"},
  involvedObject: {kind: "Pod", name: "web-^node^-^pod^", namespace: "team-^pod^"},
  lastTimestamp: time, message: "Started container web", reason: "Started"
};

def event_fields: {
  metadata: {creationTimestamp: time, uid: "01234567-89ab-cdef-0123-456789abcdef"},
  involvedObject: {apiVersion: "v1", fieldPath: "spec.containers{web}", uid: "01234567-89ab-cdef-0123-456789abcdef"},
  count: 1, eventTime: null, firstTimestamp: time, reportingComponent: "kubelet", reportingInstance: "node-^node^",
  source: {component: "kubelet", host: "node-^node^"}, type: "Normal"
};

def conditions(types): [types | {lastProbeTime: null, lastTransitionTime: time, status: "True", type: .}];

def node_fields: {
  metadata: {
    annotations: {"node.alpha.kubernetes.io/ttl": "0", "flannel.alpha.coreos.com/backend-type": "vxlan"},
    creationTimestamp: time,
    labels: {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux", "topology.kubernetes.io/zone": "zone-a"}
  },
  status: {
    capacity: {cpu: "16", memory: "65838720Ki", pods: "110"},
    conditions: conditions("MemoryPressure", "DiskPressure", "PIDPressure", "Ready"),
    images: [range(40) | {names: ["registry.example/app-\(.)@\(digest)", "registry.example/app-\(.):1"], sizeBytes: 1e8}],
    nodeInfo: {architecture: "amd64", containerRuntimeVersion: "containerd://2.0.0", kubeletVersion: "v1.34.3"}
  }
};

def pod_fields: {
  metadata: {
    creationTimestamp: time, generateName: "web-5d9c7b-", labels: {app: "web", "pod-template-hash": "5d9c7b"},
    ownerReferences: [{apiVersion: "apps/v1", controller: true, kind: "ReplicaSet", name: "web-5d9c7b"}]
  },
  spec: {
    containers: [{
      image: "registry.example/web:1", name: "web", ports: [{containerPort: 8080, protocol: "TCP"}],
      resources: {requests: {cpu: "100m", memory: "128Mi"}},
      volumeMounts: [{mountPath: "/var/run/secrets/kubernetes.io/serviceaccount", name: "kube-api-access"}]
    }],
    dnsPolicy: "ClusterFirst", restartPolicy: "Always", serviceAccountName: "default",
    tolerations: [("not-ready", "unreachable") | {effect: "NoExecute", key: "node.kubernetes.io/\(.)", operator: "Exists"}]
  },
  status: {
    conditions: conditions("Initialized", "Ready", "ContainersReady", "PodScheduled"),
    containerStatuses: [{imageID: digest, name: "web", ready: true, restartCount: 0, state: {running: {startedAt: time}}}],
    qosClass: "Burstable", startTime: time
  }
};

if $size == "full" then node * node_fields, pod * pod_fields, event * event_fields else node, pod, event end
