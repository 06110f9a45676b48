//! Keeps the finalizer and the status of each ClusterCIDR.
//!
//! A pool gets its finalizer when the first node depends on it. Every write names the version that it was planned for.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use http::{Method, StatusCode};
use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tracing::{debug, info, warn};

use super::events::{Recorder, Warning};
use super::status::status_of;
use crate::allocator::{Allocator, InvalidPool, Phase, Pool, Uid, Usage};
use crate::api::{Api, ApiError, CLUSTER_CIDRS, ClusterCidr, is_worth_logging};
use crate::crd::{ClusterCidrStatus, FINALIZER};

const CONCURRENT_WRITES: usize = 8;
/// The least time between two status writes to one pool.
const STATUS_INTERVAL: Duration = Duration::from_secs(2);
/// The least time between two status writes to any pools.
const STATUS_SPACING: Duration = Duration::from_millis(50);
/// How long to leave a status alone that the API server will not take, as under node-ipam-controller's CRD.
const STATUS_REFUSED_INTERVAL: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug, PartialEq)]
enum Job {
    AddFinalizer,
    RemoveFinalizer,
    SetStatus,
}

pub(super) struct Done {
    uid: Uid,
    job: Job,
    version: String,
    result: Result<ClusterCidr, ApiError>,
}

struct Record {
    object: ClusterCidr,
    problem: Option<InvalidPool>,
    problem_reported: bool,
    busy: bool,
    failures: u32,
    next_status: Instant,
}

pub(super) struct PoolKeeper {
    api: Api,
    records: HashMap<Uid, Record>,
    usage: HashMap<Uid, Usage>,
    finalizers_due: BTreeMap<Uid, Job>,
    /// With the earliest time for each.
    statuses_due: BTreeSet<(Instant, Uid)>,
    next_status: Instant,
    writes: JoinSet<Done>,
}

impl PoolKeeper {
    pub(super) fn new(api: Api) -> Self {
        Self {
            api,
            records: HashMap::new(),
            usage: HashMap::new(),
            finalizers_due: BTreeMap::new(),
            statuses_due: BTreeSet::new(),
            next_status: Instant::now(),
            writes: JoinSet::new(),
        }
    }

    pub(super) fn uids(&self) -> impl Iterator<Item = &Uid> {
        self.records.keys()
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &ClusterCidr> {
        self.records.values().map(|record| &record.object)
    }

    pub(super) fn usage(&self) -> impl Iterator<Item = (&str, &Usage)> {
        self.usage.iter().filter_map(|(uid, usage)| Some((self.records.get(uid)?.object.metadata.name.as_str(), usage)))
    }

    pub(super) fn set_usage(&mut self, usage: HashMap<Uid, Usage>) {
        self.usage = usage;
    }

    pub(super) fn observe(&mut self, object: ClusterCidr, allocator: &mut Allocator) {
        let uid = object.metadata.uid.clone();
        let phase = match (object.is_terminating(), object.has_finalizer()) {
            (true, _) => Phase::Terminating,
            (false, true) => Phase::Protected,
            (false, false) => Phase::Unprotected,
        };
        let problem = object
            .spec()
            .and_then(|spec| Pool::new(&object.metadata.name, &spec))
            .map(|pool| allocator.observe_pool(uid.clone(), pool, phase))
            .inspect_err(|_| allocator.forget_pool(&uid))
            .err();
        if let Some(record) = self.records.get_mut(&uid) {
            (record.object, record.problem) = (object, problem);
        } else {
            let next_status = Instant::now();
            let record = Record { object, problem, problem_reported: false, busy: false, failures: 0, next_status };
            self.records.insert(uid, record);
        }
    }

    pub(super) fn forget(&mut self, uid: &Uid, allocator: &mut Allocator) {
        allocator.forget_pool(uid);
        self.records.remove(uid);
        self.finalizers_due.remove(uid);
    }

    pub(super) fn protect(&mut self, uid: Uid) {
        self.finalizers_due.insert(uid, Job::AddFinalizer);
    }

    /// Works out the writes that are due. The usage must be fresh, as it decides whether a pool may go.
    pub(super) fn review(&mut self, recorder: &Recorder) {
        self.statuses_due.clear();
        for (uid, record) in &mut self.records {
            let usage = self.usage.get(uid);
            let is_needed = usage.is_some_and(|usage| usage.dependents > 0);
            let job = if is_needed { Job::AddFinalizer } else { Job::RemoveFinalizer };
            if record.finalizer_patch(job).is_some() {
                self.finalizers_due.insert(uid.clone(), job);
            } else {
                self.finalizers_due.remove(uid);
            }
            if record.changed_status(usage).is_some() {
                self.statuses_due.insert((record.next_status, uid.clone()));
            }
            if let Some(problem) = &record.problem
                && !std::mem::replace(&mut record.problem_reported, true)
            {
                recorder.warn(Warning::invalid_pool(&record.object, problem));
            }
        }
    }

    pub(super) fn start_finalizer_writes(&mut self) {
        while self.writes.len() < CONCURRENT_WRITES {
            let is_idle = |uid: &Uid, _: &mut Job| self.records.get(uid).is_some_and(|record| !record.busy);
            let Some((uid, job)) = self.finalizers_due.extract_if(.., is_idle).next() else { return };
            self.start(uid, job);
        }
    }

    /// Starts the write of a status if one is due, and returns when the next will be.
    pub(super) fn start_status_write(&mut self) -> Option<Instant> {
        while self.writes.len() < CONCURRENT_WRITES {
            let due = self.statuses_due.first()?.0.max(self.next_status);
            if Instant::now() < due {
                return Some(due);
            }
            let (_, uid) = self.statuses_due.pop_first()?;
            self.next_status = Instant::now() + STATUS_SPACING;
            self.start(uid, Job::SetStatus);
        }
        None
    }

    fn start(&mut self, uid: Uid, job: Job) {
        let Some(record) = self.records.get_mut(&uid).filter(|record| !record.busy) else { return };
        let metadata = &record.object.metadata;
        let (subresource, patch) = match job {
            Job::SetStatus => {
                ("/status", record.changed_status(self.usage.get(&uid)).map(|new| json!({"status": new})))
            }
            _ => ("", record.finalizer_patch(job)),
        };
        let Some(mut patch) = patch else { return };
        let path = format!("{CLUSTER_CIDRS}/{}{subresource}?fieldValidation=Ignore", metadata.name);
        let version = metadata.resource_version.clone();
        patch["metadata"]["resourceVersion"] = version.as_str().into();
        record.busy = true;
        let (api, earlier_failures) = (self.api.clone(), record.failures);
        self.writes.spawn(async move {
            let result = api.write(Method::PATCH, &path, &patch).await;
            if let Err(error) = &result
                && job != Job::SetStatus
            {
                sleep(error.backoff(earlier_failures)).await;
            }
            Done { uid, job, version, result }
        });
    }

    pub(super) async fn next_done(&mut self) -> Option<Done> {
        Some(self.writes.join_next().await?.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())))
    }

    /// A write that failed is planned anew by the next review.
    pub(super) fn conclude(&mut self, Done { uid, job, version, result }: Done, allocator: &mut Allocator) {
        let Some(record) = self.records.get_mut(&uid) else { return };
        record.busy = false;
        let pool = &record.object.metadata.name;
        let code = result.as_ref().err().and_then(ApiError::code);
        if job == Job::SetStatus {
            let is_hopeless = matches!(code, Some(StatusCode::NOT_FOUND | StatusCode::UNPROCESSABLE_ENTITY));
            self.statuses_due.remove(&(record.next_status, uid));
            record.next_status = Instant::now() + if is_hopeless { STATUS_REFUSED_INTERVAL } else { STATUS_INTERVAL };
        }
        match result {
            Ok(object) => {
                record.failures = 0;
                if job == Job::RemoveFinalizer {
                    info!(pool, "released the deleted pool, as no node depends on it");
                }
                // Unless the watch was quicker, in which case it may know more.
                if record.object.metadata.resource_version == version {
                    self.observe(object, allocator);
                }
            }
            Err(error) => {
                if matches!(code, Some(StatusCode::CONFLICT | StatusCode::NOT_FOUND)) {
                    debug!(pool, ?job, %error, "the pool changed during its write");
                } else if is_worth_logging(record.failures) {
                    warn!(pool, ?job, %error, "cannot write to the pool; will keep trying");
                }
                record.failures = record.failures.saturating_add(1);
                self.next_status = self.next_status.max(Instant::now() + error.retry_after().unwrap_or_default());
            }
        }
    }
}

impl Record {
    /// `None` if there is nothing to do. Other parties' finalizers stay as they are.
    fn finalizer_patch(&self, job: Job) -> Option<Value> {
        let others = self.object.metadata.finalizers.iter().map(String::as_str).filter(|&name| name != FINALIZER);
        let finalizers: Vec<_> = match (job, self.object.is_terminating(), self.object.has_finalizer()) {
            (Job::AddFinalizer, false, false) => others.chain([FINALIZER]).collect(),
            (Job::RemoveFinalizer, true, true) => others.collect(),
            _ => return None,
        };
        Some(json!({"metadata": {"finalizers": finalizers}}))
    }

    fn changed_status(&self, usage: Option<&Usage>) -> Option<ClusterCidrStatus> {
        let state = match &self.problem {
            Some(problem) => Err(problem),
            None => Ok(usage?),
        };
        Some(status_of(&self.object, state, jiff::Timestamp::now())).filter(|status| *status != self.object.status)
    }
}
