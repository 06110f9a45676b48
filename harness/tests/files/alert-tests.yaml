# For `promtool test rules`. A value is scraped each minute.
rule_files: [rules.json]
evaluation_interval: 1m
tests:
  - name: a pool fills up, beside a roomy one and one that is ignored
    interval: 1m
    input_series:
      - {series: 'clustercidr_pool_capacity{instance="a", pool="main"}', values: 100x60}
      - {series: 'clustercidr_pool_used{instance="a", pool="main"}', values: 89x19 90x19 50x20}
      - {series: 'clustercidr_pool_capacity{instance="b", pool="main"}', values: 100x60}
      - {series: 'clustercidr_pool_used{instance="b", pool="main"}', values: 89x19 90x19 50x20}
      - {series: 'clustercidr_pool_capacity{instance="a", pool="roomy"}', values: 1000x60}
      - {series: 'clustercidr_pool_used{instance="a", pool="roomy"}', values: 100x60}
      - {series: 'clustercidr_pool_capacity{instance="a", pool="old-1"}', values: 4x60}
      - {series: 'clustercidr_pool_used{instance="a", pool="old-1"}', values: 4x60}
    alert_rule_test:
      - {eval_time: 19m, alertname: ClusterCIDRPoolNearlyFull}
      - {eval_time: 30m, alertname: ClusterCIDRPoolNearlyFull}
      - eval_time: 36m
        alertname: ClusterCIDRPoolNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, pool: main}
            exp_annotations: {summary: ClusterCIDR main is 90% full.}
      - {eval_time: 41m, alertname: ClusterCIDRPoolNearlyFull}

  - name: nodes wait for a moment, and then for long, while only one replica can see them
    interval: 1m
    input_series:
      - {series: 'clustercidr_waiting_nodes{instance="a"}', values: 0 40 7 0x6 2x10}
      - {series: 'clustercidr_waiting_nodes{instance="b"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 2m, alertname: ClusterCIDRNodesWaiting}
      - {eval_time: 9m, alertname: ClusterCIDRNodesWaiting}
      - eval_time: 16m
        alertname: ClusterCIDRNodesWaiting
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "Nodes without pod CIDRs: 2. Their Events say why."}

  - name: a conflict that both replicas see is counted once
    interval: 1m
    input_series:
      - {series: 'clustercidr_conflicting_nodes{instance="a"}', values: 0x4 1x4 0x4}
      - {series: 'clustercidr_conflicting_nodes{instance="b"}', values: 0x4 1x4 0x4}
    alert_rule_test:
      - {eval_time: 4m, alertname: ClusterCIDRConflict}
      - eval_time: 7m
        alertname: ClusterCIDRConflict
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Nodes whose pod CIDRs overlap other addresses: 1. See the CIDRConflict Events."
      - {eval_time: 11m, alertname: ClusterCIDRConflict}

  - name: a change of leader, then two standbys, then a leader, then no replica at all
    interval: 1m
    input_series:
      - {series: 'clustercidr_leader{instance="a"}', values: 1x4 0x19 stale}
      - {series: 'clustercidr_leader{instance="b"}', values: 0x5 1x3 0x9 1x4 stale}
    alert_rule_test:
      - {eval_time: 5m, alertname: ClusterCIDRNoLeader}
      - {eval_time: 9m, alertname: ClusterCIDRNoLeader}
      - eval_time: 14m
        alertname: ClusterCIDRNoLeader
        exp_alerts: &no-leader
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No replica of clustercidr-controller leads, or none is scraped."}
      - {eval_time: 22m, alertname: ClusterCIDRNoLeader}
      - {eval_time: 29m, alertname: ClusterCIDRNoLeader, exp_alerts: *no-leader}

  - name: each lasting stall raises one alert, and a short one none
    interval: 1m
    input_series:
      - {series: 'clustercidr_stalled{instance="a", reason="StaleView"}', values: 1 0x3 1x10}
      - {series: 'clustercidr_stalled{instance="b", reason="StaleView"}', values: 0x15}
      - {series: 'clustercidr_stalled{instance="b", reason="AwaitingPredecessor"}', values: 1 0x14}
      - {series: 'clustercidr_stalled{instance="b", reason="WritesFailing"}', values: 0x4 1x10}
    alert_rule_test:
      - {eval_time: 0m, alertname: ClusterCIDRStaleView}
      - {eval_time: 0m, alertname: ClusterCIDRStalled}
      - eval_time: 9m
        alertname: ClusterCIDRStaleView
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, reason: StaleView}
            exp_annotations: {summary: a cannot follow the cluster. Its /readyz says why.}
      - eval_time: 9m
        alertname: ClusterCIDRStalled
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, reason: WritesFailing}
            exp_annotations: {summary: "b is stalled: WritesFailing. Its /readyz says why."}
