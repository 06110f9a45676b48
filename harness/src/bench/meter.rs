//! Reads what has been spent so far: CPU and memory from Linux's /proc, and requests from the API server's metrics.

use crate::cluster::api::ApiContext;
use crate::model::error::{Context, Result};

/// Programs, with all that they have started.
pub(super) struct Processes(Vec<Process>);

struct Process {
    id: u32,
    parent: u32,
    /// Its own, and those of its children that have ended.
    cpu_seconds: f64,
    peak_bytes: Option<u64>,
}

impl Processes {
    pub fn under(roots: &[u32]) -> Self {
        let (mut family, mut others): (Vec<_>, Vec<_>) = all_processes().partition(|it| roots.contains(&it.id));
        let mut visited = 0;
        while let Some(parent) = family.get(visited).map(|process| process.id) {
            family.extend(others.extract_if(.., |process| process.parent == parent));
            visited += 1;
        }
        Self(family)
    }

    /// The harness alone: the control plane and the target are its children.
    pub fn harness() -> Self {
        Self(all_processes().filter(|process| process.id == std::process::id()).collect())
    }

    /// `None` if the processes cannot be seen.
    pub fn cpu_seconds(&self) -> Option<f64> {
        self.0.iter().map(|process| process.cpu_seconds).reduce(|sum, seconds| sum + seconds)
    }

    /// The sum of their highest resident sizes.
    pub fn peak_bytes(&self) -> Option<u64> {
        self.0.iter().filter_map(|process| process.peak_bytes).reduce(|sum, bytes| sum + bytes)
    }
}

#[cfg(target_os = "linux")]
fn all_processes() -> impl Iterator<Item = Process> {
    procfs::process::all_processes().into_iter().flatten().flatten().filter_map(|process| {
        let stat = process.stat().ok()?;
        let ticks = (stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64;
        Some(Process {
            id: stat.pid.cast_unsigned(),
            parent: stat.ppid.cast_unsigned(),
            cpu_seconds: ticks / procfs::ticks_per_second() as f64,
            peak_bytes: process.status().ok().and_then(|status| Some(status.vmhwm? * 1024)),
        })
    })
}

#[cfg(not(target_os = "linux"))]
fn all_processes() -> impl Iterator<Item = Process> {
    std::iter::empty()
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
