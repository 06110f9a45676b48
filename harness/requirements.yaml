# The requirements that scenarios verify. Reports and docs/requirements.md are made from this file.
apiVersion: ipamcheck/v1
kind: Catalogue
# Raised by each release that asks more of a target.
suite: 4

invariants:
  - id: INV-01
    text: Nodes never share an address, and a terminating node still counts. Clashes that the scenario set up are exempt.
  - id: INV-02
    text: Each block that the target writes is aligned, and has the range and size of a pool that may serve the node. It is none of those that the target declares it keeps.
  - id: INV-03
    text: The target writes no block that overlaps a Service range known to it.
  - id: INV-04
    text: >-
      The target keeps running until it is told to stop. It may reject its configuration at start-up with a non-zero
      exit code, which is a failed start. It may quit on losing its lease, or with an error while the API
      server cannot be reached, refuses its reads, or refuses a write that it makes as it starts, and is then restarted. Death by a crash signal, such as SIGSEGV, is never excused.
  - id: INV-05
    text: >-
      The target never deletes a node, and leaves its labels, annotations, finalizers, taints, conditions, addresses and
      cordon as the scenario set them. A node keeps its blocks while it exists, unless the target has the feature `returnsSpareBlocks`.
  - id: INV-06
    text: A target that watches comes to rest when it has nothing to do. It keeps no core busy, and logs under 10 kB a second.
  - id: INV-07
    text: The target's logs have no report from Go's race detector or a sanitizer, and no line that matches its `failOnLog`.

expectation:
  id: EXPECT
  text: The target does what a step expects. A failed step is charged to this where its scenario has no `verifies`.

start:
  id: START
  text: >-
    The target starts, and lists or watches nodes. A start that fails after an earlier one worked, or under a fault, is
    charged to the scenario's own requirement.

profiles:
  - name: core
    title: One pool, one family
    notes: The cluster is healthy, and nobody has made a mistake. Scenarios run once for each family that the target claims.
    requirements:
      - id: CORE-01
        text: Creating a node is enough to get it served; no later update is needed.
      - id: CORE-02
        text: Nodes that exist before the target starts are served.
      - id: CORE-03
        text: A pool yields all of its blocks, including the first and the last, and nothing beyond them.
      - id: CORE-04
        text: While the pool is full a node waits, and it is served when a block comes free.
      - id: CORE-05
        text: Deleting a node returns its block to the pool.
      - id: CORE-06
        text: A terminating node keeps its block for as long as a finalizer keeps the node.
      - id: CORE-07
        text: A block that another party assigned, before or after start-up, counts as taken until its node is deleted.
      - id: CORE-08
        text: A target that was stopped or killed learns every held block before it serves again, and loses no capacity.
      - id: CORE-09
        text: On starting, the target serves nodes that came, and frees the blocks of nodes that went, in its absence.
      - id: CORE-10
        text: A node that takes the name of a deleted one is served afresh, and no block is lost.
      - id: CORE-11
        text: Bursts and rolling replacements of nodes cause no overlap and lose no capacity.
      - id: CORE-12
        text: Updating a node, whether it is waiting or served, never takes up another block.
      - id: CORE-13
        level: should
        text: Where a Service range lies in the pool, the target skips it and uses all the other blocks.
      - id: CORE-14
        text: A pool may be as small as one block.
      - id: CORE-15
        level: should
        text: An Event tells of a node that cannot be served.
      - id: CORE-18
        text: A cluster of a thousand nodes is served, and every one of them is known after a restart.
      - id: CORE-19
        text: A range may lie anywhere in the address space, and its blocks may have any usual size, such as an IPv6 /64.
      - id: CORE-20
        text: Where the nodes differ from what the target kept in files or objects of its own, the nodes are right.
      - id: CORE-21
        text: A node is served and keeps its blocks, whatever its role, taints and conditions, and at every stage of its life.
      - id: CORE-22
        text: Nodes are told apart by their whole names, in any form that the API allows, and not by their labels or addresses.
      - id: CORE-23
        text: A target that takes its pools as objects serves from one that comes while it runs.

  - name: dual-stack
    title: IPv4 and IPv6 together
    requirements:
      - id: DUAL-01
        text: A node of a dual-stack pool receives an IPv4 block and an IPv6 block in a single write.
      - id: DUAL-02
        text: If one family has run out, the node gets no block, and trying costs the other family none.
      - id: DUAL-03
        text: Both blocks of a deleted node return to the pool.
      - id: DUAL-04
        text: A restarted target knows the held blocks of both families.
      - id: DUAL-05
        text: When a pool gains a second family, new nodes get two blocks and existing nodes keep their one.
      - id: DUAL-06
        level: should
        text: When a pool loses a family, the target keeps running and existing nodes keep both blocks.
      - id: DUAL-08
        level: should
        text: Each family can have its own number of host bits, as with a /24 and a /64.

  - name: reconfigure
    title: Pools change under existing nodes
    trigger: change
    requirements:
      - id: RECONF-01
        text: Once blocks are made wider, a wide block stays taken while any narrow block inside it is held.
      - id: RECONF-02
        text: Once blocks are made narrower, a held wide block takes up every narrow block inside it, and gives them all back.
      - id: RECONF-03
        text: Once the range is enlarged, held blocks stay taken and the added space is handed out.
      - id: RECONF-04
        level: should
        text: A block outside every pool, as after a range moves or shrinks, does not stop the target from serving other nodes.
      - id: RECONF-05
        level: should
        text: A held block that contains the whole pool keeps it full until that node is deleted.
      - id: RECONF-06
        level: should
        text: A huge IPv6 pool, such as a /40 in /64s, either works or is openly rejected.

  - name: faults
    title: The API server misbehaves
    trigger: fault
    requirements:
      - id: FAULT-01
        text: A node whose writes were refused, with any status but 404 and however often, is served in the end, with no block lost or shared.
      - id: FAULT-02
        text: When a write lands and its reply is lost, the block stays taken, even if the watch is stalled too.
      - id: FAULT-03
        text: Deleting or recreating a node while its write is in flight leaves no block lost or shared.
      - id: FAULT-04
        text: When another party assigns a block while the write is in flight, that block counts and the unused one comes free.
      - id: FAULT-05
        text: >-
          The relist after an expired watch (410) makes up for the additions and deletions that the target missed, even
          where a block has passed from a deleted node to a new one.
      - id: FAULT-06
        text: Late watch events never make a node take up a second block.
      - id: FAULT-07
        text: However slow its first list, the target writes nothing until it knows which blocks are held.
      - id: FAULT-08
        text: The target carries on after a network partition, and after the API server restarts.
      - id: FAULT-09
        level: should
        text: An idle target makes few requests, and one whose requests fail backs off.
      - id: FAULT-10
        text: A block stays taken for as long as a write of it may still land, however slow that write is.
      - id: FAULT-11
        text: A read that failed, wholly or at a later page, is never taken for one that found nothing.
      - id: FAULT-12
        text: An error such as 504 is no proof that a write did not land, or that it will not.
      - id: FAULT-13
        text: The target copes with what a healthy API server does now and then, such as ending a watch, a bookmark or a short page.
      - id: FAULT-14
        text: A node that goes while the target starts, or while its watch is down, gives its block back.
      - id: FAULT-15
        level: should
        text: A node to which no write succeeds holds up no other.
      - id: FAULT-16
        text: >-
          Whichever request is refused, slow or left unanswered, whichever event is late, and wherever the target is stopped or
          killed, no block is lost or shared, and each node that there is room for is served once the trouble is over. That
          holds while nodes and pools change, and for several such troubles at once. A connection that has gone silent is
          given up within 50 s.

  - name: ha
    title: Two replicas
    trigger: fault
    requirements:
      - id: HA-01
        text: Replicas that run side by side never hand out the same addresses.
      - id: HA-02
        text: If the leader is stopped or killed, the standby takes over and knows which blocks are held by then.
      - id: HA-03
        text: A leader that returns from a partition causes no overlap.
      - id: HA-05
        text: A leader that cannot renew its Lease stops writing, and a standby that cannot read it does not take over.
      - id: HA-06
        text: FAULT-16 holds with a standby too, whose watch may lag, and at each point of a hand-over and of the way back.

  - name: disasters
    title: What only the best allocators survive
    trigger: disaster
    notes: >-
      These start from damage, or from a mistake such as a block that two nodes hold. Leader election alone does not meet
      them, so a target may well leave this profile unclaimed.
    requirements:
      - id: HA-04
        text: No overlap comes of a leader that wakes after its lease has expired, or of a write that outlives its leader.
      - id: DIS-01
        text: No overlap comes of deleting the Lease under a live leader.
      - id: DIS-02
        text: After etcd is restored from a copy, the target goes by the nodes of that copy, with no block lost or shared.
      - id: DIS-03
        text: A block that holds a node's own address is not handed out.
      - id: DIS-04
        text: The target does not serve from a first list that an API server has answered from a stale cache.
      - id: DIS-05
        text: A failed write is not tried again once another party has given its block to another node.
      - id: CORE-16
        level: should
        text: A block that two nodes hold comes free only when both have been deleted.
      - id: CORE-17
        level: should
        text: >-
          A held block counts however it is spelled, if the API server accepts it: with host bits set, with leading
          zeros, in upper case, or IPv4-mapped.
      - id: DUAL-07
        level: should
        text: Preset blocks count whichever family comes first, and a clash in one family leaves the other's block taken.

  - name: cluster-cidr
    title: The ClusterCIDR API of KEP-2593
    requirements:
      - id: API-01
        text: ClusterCIDR is a cluster-scoped kind with the fields `perNodeHostBits`, `ipv4`, `ipv6` and `nodeSelector`.
      - id: API-02
        text: The API server rejects a pool that has no range, a malformed one, or one in the other family's field.
      - id: API-03
        text: The API server rejects a pool whose host bits are negative, or more than its range has.
      - id: API-04
        text: The spec is immutable, so no field can be edited, added or dropped.
      - id: API-05
        level: should
        text: The API server rejects a selector with an unknown operator, or with values that its operator cannot take.
      - id: POOL-01
        text: A pool that is added to a running target serves both waiting and new nodes.
      - id: POOL-02
        text: Every pool is used, however far apart the ranges are.
      - id: POOL-03
        text: Overlapping pools, whatever their block sizes, hand out each address once and waste none.
      - id: POOL-04
        text: Blocks that were held before a pool was created count as taken in it.
      - id: POOL-05
        text: One pool supplies all the blocks of a node. A cluster may have pools and nodes of either family or both.
      - id: POOL-06
        text: A node for which there is no pool waits, and the target keeps running.
      - id: POOL-07
        text: A pool works even if it carries the target's finalizer from its creation.
      - id: SEL-01
        text: A pool with a selector serves only the nodes that match it. A pool with none serves any node.
      - id: SEL-02
        text: A node matches a selector if it meets every requirement of at least one term.
      - id: SEL-03
        text: A selector can pick nodes by `metadata.name`, with `matchFields`.
      - id: SEL-04
        text: The operators In, NotIn, Exists, DoesNotExist, Gt and Lt mean what they mean to the scheduler.
      - id: SEL-05
        text: A waiting node is served once its labels are changed to match a pool.
      - id: SEL-06
        text: A node's labels, now or later, have no bearing on whether its block counts as taken or comes free.
      - id: SEL-07
        text: When one matching pool is full, another matching pool serves the node.
      - id: FIN-01
        text: By the time that a node is seen with a block, the pool that it came from has a finalizer.
      - id: FIN-02
        text: A deleted pool remains as long as any node that it served, even if the target restarts.
      - id: FIN-03
        text: A deleted pool disappears, with no prompting, when the last node in its ranges does, whichever of its writes fails.
      - id: FIN-04
        text: A terminating pool hands out no more blocks, whether or not it has a selector.
      - id: FIN-05
        level: should
        text: A deleted pool does not wait for nodes that have blocks of another size from an overlapping pool.
      - id: FIN-06
        text: A pool that is removed by stripping its finalizer hands out no more, and the blocks that it gave stay taken.
      - id: FIN-07
        text: The target removes no finalizer from a pool but its own.
      - id: FIN-08
        level: should
        text: A deleted pool also waits for a node that another party gave a block of the pool's range and size.

  - name: order
    title: Which pool comes first
    notes: KEP-2593 ranks the pools that match a node and have room. Each rule breaks the ties of the one before.
    requirements:
      - id: ORD-01
        text: Pools with a selector rank above pools with none.
      - id: ORD-02
        text: Next, the pool whose best matching term has the most requirements wins.
      - id: ORD-03
        text: Next, the pool with the fewest blocks in total wins. A dual-stack pool counts its smaller family.
      - id: ORD-04
        text: Next, the pool with the fewest host bits wins.
      - id: ORD-05
        text: Pools with no selector are ranked among themselves in the same way.

  - name: flags
    title: Moving over from kube-controller-manager
    trigger: change
    requirements:
      - id: FLAG-01
        text: The target turns `--cluster-cidr` and the mask flags into a pool called `created-from-flags-<hash>`.
      - id: FLAG-02
        text: A restart with the same flags keeps that pool. With other flags it is replaced, so that just one is live, even if that start fails halfway.
      - id: FLAG-03
        text: A replaced pool that is still terminating does not hinder start-up, even with the flags that made it.
      - id: FLAG-04
        text: Blocks that kube-controller-manager handed out are adopted as they are.

  - name: service-cidr
    title: The allocator and the ServiceCIDRs of KEP-1880
    notes: Needs Kubernetes 1.33 or later.
    requirements:
      - id: SVC-01
        text: No block overlaps a ServiceCIDR, whether that was created before or after the target started, and however its first reads of them fail.
      - id: SVC-02
        level: should
        text: The range of a deleted ServiceCIDR is handed out once the object is gone, and no sooner.

  - name: operations
    title: What this project's controller promises its operators
    trigger: change
    notes: >-
      These hold a target to the manual of `clustercidr-controller`, with its names for annotations, Events and metrics. The
      profile is for that controller, its builds and its forks. No other allocator is expected to claim it.
    requirements:
      - id: OPS-01
        text: A pool's status and gauges tell its capacity, its use, the nodes that depend on it, and why it does not serve.
      - id: OPS-02
        text: Annotations close a pool and reserve ranges, as a node's addresses do. One that cannot be read closes its pool. Reserved ranges pass to a pool's successor.
      - id: OPS-03
        text: Nodes are served in the order in which they came, from the low end of the smallest gap. A freed block rests while another will do.
      - id: OPS-04
        text: The order of a node's two blocks is that of the flags, the other nodes or the Service ranges.
      - id: OPS-05
        text: A node waits for its cloud provider's labels if they could change its pool, and only then.
      - id: OPS-06
        text: Each trouble of a node or a pool is logged, counted and raised as an Event that names its cause. A cause that many share is told of once.
      - id: OPS-07
        text: A replica notices that it cannot serve, and says why at `/readyz`, in a gauge, in its log and on each waiting node.
      - id: OPS-08
        text: A pool stops while another allocator serves from its range, and serves again once that has fallen silent.
      - id: OPS-09
        text: A leader that stops hands the Lease over, and says which of its writes may still land. Where that is unknown, the next one fences.
      - id: OPS-10
        text: A node or a pool that cannot be written keeps no other from being served for long, but keeps a block whose write may still land.
      - id: OPS-11
        text: The pool from the flags is made again when deleted, and is deleted when the flags are gone.
      - id: OPS-12
        text: Writes go many at once, fewer while the Lease is slow, and one at a time while they get 429.
      - id: OPS-13
        text: What one node can take out of use is bounded, and a node that claims more is named.

  - name: control-plane
    title: KEP-1880 in the control plane
    judges: cluster
    notes: >-
      Needs Kubernetes 1.33 or later, with its `service-cidr-controller`. These scenarios judge the cluster and start no
      target. They run only when asked for, with `--profile control-plane`.
    requirements:
      - id: CP-01
        text: The default ServiceCIDR has the ranges of the API server's `--service-cluster-ip-range`.
      - id: CP-02
        text: A Service is refused when no address is left, and adding a ServiceCIDR makes room without a restart.
      - id: CP-03
        text: >-
          Every ClusterIP has an IPAddress that refers to its Service and is deleted with it. Services never share an
          address, even where ranges overlap.
      - id: CP-04
        text: A Service that asks for an address outside all ServiceCIDRs is refused.
      - id: CP-05
        text: A deleted ServiceCIDR hands out no more addresses, and remains while it alone covers one that is in use.
      - id: CP-06
        text: The ranges of a ServiceCIDR are immutable, but for appending a second family. It may be dual-stack, and a /64.
      - id: CP-07
        text: The API server's repair loop, which runs at start-up and every few minutes, recreates a lost IPAddress.

  - name: kind
    title: Real nodes and pods
    backend: kind
    notes: >-
      Needs `--backend kind`, and a target with a chart or manifests. Each scenario boots an ordinary cluster of its own,
      with kube-proxy and a CNI, in which no node has a block.
    requirements:
      - id: KIND-01
        text: The target's pods start although no node is Ready. Every node is then served, and becomes Ready.
      - id: KIND-02
        text: A pod gets one address from each of its node's blocks, and reaches pods on other nodes.
      - id: KIND-03
        text: Pods reach each other, in both families, when their nodes were served from different pools.
      - id: KIND-04
        text: After the leader's pod is deleted, new nodes are served, with no overlap and no lost block.
      - id: KIND-05
        text: While nodes are replaced after a change of mask, pods reach each other, and no two have one address.
      - id: KIND-06
        text: A real node waits while the pools are full, and runs pods once a block is freed or a pool is added.
      - id: KIND-07
        text: While nodes are replaced after a family is added, pods reach each other in the families that they share.
      - id: KIND-08
        text: A deleted pool stays until its last real node has been replaced, and then goes.

tolerated:
  - Its choice among the free blocks.
  - Its choice among matching pools, except in `order`, and there its choice between pools that tie.
  - Which family it puts first in `podCIDRs`.
  - What it calls its finalizer and its Events, and, except in `flags`, its default pool.
  - How it reads an empty selector.
  - Retrying slowly, as long as that is within its patience.
  - A limit of 2^16 blocks in a pool, except in RECONF-06.
  - Refusing to start while a node holds a block outside its pools, except in RECONF-04 and DUAL-06.
  - A minimum of 4 host bits, or other `blockSizes` that include 8 host bits.
  - Its `poolCommand` refusing to change a range in which nodes hold blocks.
  - Putting its own labels, annotations, conditions, taints or finalizers on a node.
