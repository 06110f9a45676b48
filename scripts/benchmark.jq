# From the results of benchmark.sh to the tables of docs/performance.md.

def row: "| " + join(" | ") + " |";
def heading: row, (map("---") | row);
def rounded(decimals): if . == null then "" else pow(10; decimals) as $scale | . * $scale | round / $scale | tostring end;

# The mean of a figure over a run's trials of one contender.
def mean(name; figure): [.trials[] | select(.name | startswith(name)) | .figures | figure] | add / length;
def ours(figure): mean("reference"; figure);
def theirs(figure): mean("kube-controller-manager"; figure);

def goal(what; value; relation; bound):
  (if relation == "at least" then value >= bound else value <= bound end) as $met
  | [what, "\(relation) \(bound)", (value | rounded(2)) + (if $met then "" else " (missed)" end)] | row;

def trials(workload):
  .trials[] | (.name | sub(",qps=.*"; ", limit lifted") | sub("reference"; "controller")) as $name | .figures
  | [
      workload, $name, (.nodesPerSecond | rounded(0)), (.waitingNode.max | rounded(1)),
      (.peakMemoryBytes | if . then . / 1048576 else . end | rounded(1)), (.cpuSeconds | rounded(2)),
      (.controlPlaneCpuSeconds | rounded(1)), (.requestsPerNode | rounded(3)),
      (.newNode.p99 | if . then . * 1000 else . end | rounded(1))
    ]
  | row;

. as [$bare, $realistic, $pools, $large, $freed, $checker]
| def against_stock(figure): $bare | ours(figure) / theirs(figure);
  def per_node(figure): ours(figure) / .workload.nodes;
  def against_bare(figure): per_node(figure) / ($bare | per_node(figure));

  ([
    "Nodes", "Allocator", "Nodes a second", "All served (s)", "Peak memory (MiB)", "CPU (s)",
    "Control plane's CPU (s)", "Requests per node", "New node, 99% (ms)"
  ] | heading),
  ($bare | trials("5,000")),
  ($realistic | trials("5,000 of 10 KB")),
  ($pools | trials("5,000 in 1,000 pools")),
  ($large | trials("50,000")),
  "",
  (["Goal", "Bound", "Measured"] | heading),
  goal("Nodes a second, relative to kube-controller-manager's"; against_stock(.nodesPerSecond); "at least"; 1),
  goal("Peak memory, relative to kube-controller-manager's"; against_stock(.peakMemoryBytes); "at most"; 0.25),
  goal("CPU time, relative to kube-controller-manager's"; against_stock(.cpuSeconds); "at most"; 0.5),
  goal("Writes per node"; $bare | ours(.writesPerNode); "at most"; 1),
  goal("Memory with 10 KB nodes, relative to bare ones"; $realistic | against_bare(.peakMemoryBytes); "at most"; 1.5),
  goal("Time per node with 1,000 pools, relative to one pool"; $pools | against_bare(.waitingNode.max); "at most"; 1.5),
  goal("Memory per node with 1,000 pools, relative to one pool"; $pools | against_bare(.peakMemoryBytes); "at most"; 1.5),
  goal("Time per node at 50,000 nodes, relative to 5,000"; $large | against_bare(.waitingNode.max); "at most"; 1.5),
  goal("Memory per node at 50,000 nodes, relative to 5,000"; $large | against_bare(.peakMemoryBytes); "at most"; 1.5),
  goal("Freed block to waiting node, 99% (ms)"; $freed | ours(.freedBlock.p99) * 1000; "at most"; 100),
  goal("Judging a million events, relative to parsing them"; $checker | .judgeSeconds / .parseSeconds; "at most"; 2)
