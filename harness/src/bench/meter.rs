//! Reads what has been spent so far: CPU and memory from Linux's /proc, and requests from the API server's metrics.

use std::fs;

use crate::error::{Context, Result};
use crate::runner::api::ApiContext;

/// The unit of times in /proc, whatever the kernel's own tick.
const TICKS_PER_SECOND: f64 = 100.0;

/// Programs, with all that they have started.
pub(super) struct Processes(Vec<Process>);

#[derive(Debug, PartialEq)]
struct Process {
    id: u32,
    parent: u32,
    /// Its own, and those of its children that have ended.
    ticks: u64,
}

impl Processes {
    pub fn under(roots: &[u32]) -> Self {
        let ids = fs::read_dir("/proc").into_iter().flatten().flatten();
        let ids = ids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let (mut family, mut others): (Vec<_>, Vec<_>) =
            ids.filter_map(Process::read).partition(|process| roots.contains(&process.id));
        let mut visited = 0;
        while let Some(parent) = family.get(visited).map(|process| process.id) {
            family.extend(others.extract_if(.., |process| process.parent == parent));
            visited += 1;
        }
        Self(family)
    }

    /// The harness alone: the control plane and the target are its children.
    pub fn harness() -> Self {
        Self(Vec::from_iter(Process::read(std::process::id())))
    }

    /// `None` if the processes cannot be seen.
    pub fn cpu_seconds(&self) -> Option<f64> {
        let ticks = self.0.iter().map(|process| process.ticks).reduce(|sum, ticks| sum + ticks)?;
        Some(ticks as f64 / TICKS_PER_SECOND)
    }

    /// The sum of their highest resident sizes.
    pub fn peak_bytes(&self) -> Option<u64> {
        let peak = |process: &Process| {
            let status = fs::read_to_string(format!("/proc/{}/status", process.id)).ok()?;
            let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
            Some(line.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
        };
        self.0.iter().filter_map(peak).reduce(|sum, bytes| sum + bytes)
    }
}

impl Process {
    fn read(id: u32) -> Option<Self> {
        Self::parse(id, &fs::read_to_string(format!("/proc/{id}/stat")).ok()?)
    }

    /// See proc_pid_stat(5). The second field is the program's name, which may hold anything.
    fn parse(id: u32, stat: &str) -> Option<Self> {
        let fields: Vec<&str> = stat.rsplit_once(')')?.1.split_whitespace().collect();
        let field = |number: usize| fields.get(number - 3)?.parse::<u64>().ok();
        Some(Self { id, parent: field(4)?.try_into().ok()?, ticks: (14..=17).map(field).sum::<Option<u64>>()? })
    }
}

/// What the API server has counted since its start.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Requests {
    /// Those that flow control has seen, which leaves out the harness's and the server's own.
    pub limited: f64,
    pub node_writes: f64,
}

impl Requests {
    pub async fn read(client: &kube::Client) -> Result<Self> {
        const DOING: &str = "read the API server's metrics";
        let request = http::Request::get("/metrics").body(Vec::new()).cannot(DOING)?;
        Ok(Self::parse(&client.request_text(request).await.api(DOING)?))
    }

    fn parse(metrics: &str) -> Self {
        let mut requests = Self::default();
        for line in metrics.lines() {
            let Some((name, (labels, value))) = line.split_once('{').and_then(|(a, b)| Some((a, b.rsplit_once('}')?)))
            else {
                continue;
            };
            let has = |label: &str| labels.split(',').any(|each| each == label);
            let total = match name {
                "apiserver_flowcontrol_dispatched_requests_total" | "apiserver_flowcontrol_rejected_requests_total"
                    if !has(r#"priority_level="exempt""#) =>
                {
                    &mut requests.limited
                }
                "apiserver_request_total"
                    if has(r#"resource="nodes""#)
                        && [r#"verb="PATCH""#, r#"verb="PUT""#, r#"verb="APPLY""#].into_iter().any(has) =>
                {
                    &mut requests.node_writes
                }
                _ => continue,
            };
            *total += value.trim().parse::<f64>().unwrap_or_default();
        }
        requests
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_does_not_shift_the_fields() {
        let stat = "42 (a) 1 (b) S 7 42 42 0 -1 4194560 100 0 0 0 1000 200 30 4 20 0 1 0 12345";
        assert_eq!(Process::parse(42, stat), Some(Process { id: 42, parent: 7, ticks: 1234 }));
    }

    #[test]
    fn only_the_targets_requests_and_writes_to_nodes_count() {
        let metrics = r#"
# TYPE apiserver_request_total counter
apiserver_request_total{code="200",resource="nodes",subresource="",verb="PATCH"} 1e+03
apiserver_request_total{code="409",resource="nodes",subresource="status",verb="PUT"} 2
apiserver_request_total{code="201",resource="nodes",subresource="",verb="POST"} 1000
apiserver_request_total{code="200",resource="csinodes",subresource="",verb="PATCH"} 7
apiserver_flowcontrol_dispatched_requests_total{flow_schema="exempt",priority_level="exempt"} 1500
apiserver_flowcontrol_dispatched_requests_total{flow_schema="service-accounts",priority_level="workload-low"} 1010
apiserver_flowcontrol_rejected_requests_total{priority_level="workload-low",reason="queue-full"} 3
"#;
        assert_eq!(Requests::parse(metrics), Requests { limited: 1013.0, node_writes: 1002.0 });
    }
}
