//! The steps that bring a case's values about at its point.
//!
//! The request or the event is held at a gate while the rest is set up, so that a window of a few milliseconds stays
//! open, and things happen in the same order each time.

use std::time::Duration;

use serde_json::{Value as Json, json};

use super::dimensions::{Change, Fate, ProcessTrouble, Value, Values, WatchTrouble};
use super::point::{Cast, Point, Sort};
use crate::cluster::api::overlay;

/// Which of several waiting nodes a target serves first is up to it, so each is another chance.
const RIVALS: usize = 2;
/// A 429 asks for a second.
const RETRY_WITHIN: &str = "1200ms";

/// What the steps need to know of the target and the scenario.
pub(crate) struct Stage<'a> {
    pub point: &'a Point,
    /// The resource of the target's pool objects.
    pub pools: Option<&'a str>,
    /// How long the target takes to act on an event.
    pub quiet: Duration,
    /// What the names of the faults begin with.
    pub prefix: &'a str,
    /// More steps for while the gate is shut.
    pub meanwhile: &'a [Json],
}

/// Steps for before and after the actions that lead to the point. Some faults are left for a later step to heal.
#[derive(Default)]
pub(crate) struct Staging {
    pub before: Vec<Json>,
    pub after: Vec<Json>,
    pub unhealed: Vec<String>,
}

/// The last word in the name of the fault that shows whether a value came about, if one does.
pub(super) fn witness(value: Value) -> Option<&'static str> {
    match value {
        Value::Request(Fate::ReplyLate) | Value::Process(ProcessTrouble::Stopped | ProcessTrouble::Killed) => None,
        Value::Request(_) => Some("request"),
        Value::Retry(_) => Some("retry"),
        Value::Watch(_) | Value::StandbyWatch(_) => Some("watch"),
        Value::Process(ProcessTrouble::CutOff | ProcessTrouble::LosesLease) => Some("process"),
        _ => None,
    }
}

impl Stage<'_> {
    pub fn stage(&self, values: &Values) -> Staging {
        let mut steps = Steps { stage: self, staging: Staging::default(), late: Vec::new() };
        steps.all(values);
        steps.staging
    }
}

struct Steps<'a> {
    stage: &'a Stage<'a>,
    staging: Staging,
    /// The faults that keep writes from landing.
    late: Vec<&'static str>,
}

impl Steps<'_> {
    fn all(&mut self, values: &Values) {
        let (mut request, mut retry, mut watch, mut process, mut change, mut lasts) = Default::default();
        for &value in values {
            match value {
                Value::Request(fate) => request = Some(fate),
                Value::Retry(fate) => retry = Some(fate),
                Value::Watch(trouble) => watch = Some((trouble, "leader")),
                Value::StandbyWatch(trouble) => watch = Some((trouble, "standby")),
                Value::Process(trouble) => process = Some(trouble),
                Value::World(it) => change = Some(it),
                Value::Lasts(seconds) => lasts = Some(json!({"awaitQuiet": {"for": format!("{seconds}s")}})),
                Value::Rivals => {}
            }
        }
        let (point, has_rivals) = (self.stage.point, values.contains(&Value::Rivals));
        let outcome = request.filter(|&it| it != Fate::ReplyLate);
        let is_eventful = change.is_some() || !self.stage.meanwhile.is_empty();
        let has_gate = outcome.is_none() || has_rivals || watch.is_some() || is_eventful;
        // The watch must be in trouble before a write lands, or it would show that write in good time.
        let is_reply_late = request == Some(Fate::ReplyLate);
        let lands_unseen = is_reply_late && watch.is_some() && point.sort() == Sort::Write;
        let first_gate = if lands_unseen { "outer-gate" } else { "gate" };
        if has_gate {
            self.gate(first_gate, is_reply_late && !lands_unseen, point.earlier);
        } else {
            self.outcomes(outcome, retry, point.earlier);
        }
        self.staging.before = std::mem::take(&mut self.staging.after);

        if has_gate {
            self.await_hit(first_gate);
            if has_rivals {
                self.push(json!({"addNodes": {"count": RIVALS, "prefix": "rival"}}));
            }
            if let Some((trouble, whose)) = watch {
                if has_rivals {
                    self.push(json!("awaitQuiet"));
                }
                self.hinder_watch(trouble, whose);
            }
            if lands_unseen {
                self.gate("gate", true, 0);
                self.heal(&[first_gate]);
                self.await_hit("gate");
            }
            change.into_iter().for_each(|change| self.change(change));
            self.staging.after.extend_from_slice(self.stage.meanwhile);
            if let Some((trouble, whose)) =
                watch.take_if(|it| it.0 == WatchTrouble::Expired && outcome.is_none() && lasts.is_none())
            {
                self.reconnect_watch(trouble, whose);
            }
            let long = lasts.take_if(|_| outcome.is_none() && watch.is_none());
            if long.is_some() || is_eventful || watch.is_none() {
                self.push(long.unwrap_or(json!("awaitQuiet")));
            }
            // Alone, it is caught with its work undone. A standby must not take over before a held write has landed.
            let is_undone = |it: &mut ProcessTrouble| {
                outcome.is_none() && point.cast == Cast::Alone && !Value::Process(*it).is_slow()
            };
            process.take_if(is_undone).into_iter().for_each(|trouble| self.hinder_process(trouble));
            self.outcomes(outcome, retry, 0);
            self.heal(&["gate"]);
        }
        if outcome.is_some() {
            self.await_hit("request");
        }
        if retry.is_some() {
            self.push(json!({"awaitFault": {"name": self.name("retry"), "for": RETRY_WITHIN}}));
        }
        watch.into_iter().for_each(|(trouble, whose)| self.reconnect_watch(trouble, whose));
        self.staging.after.extend(lasts);
        process.into_iter().for_each(|trouble| self.hinder_process(trouble));
        if values.iter().any(|it| it.ends_process()) {
            self.restart();
        }
    }

    fn push(&mut self, step: Json) {
        self.staging.after.push(step);
    }

    fn name(&self, word: &str) -> String {
        format!("{}-{word}", self.stage.prefix)
    }

    fn inject(&mut self, word: &str, fault: Json, parts: &[Json]) {
        let mut fields = json!({"name": self.name(word), "fault": fault});
        parts.iter().for_each(|part| overlay(&mut fields, part.clone()));
        fields["optional"] = true.into();
        fields.as_object_mut().into_iter().for_each(|it| it.retain(|_, value| !value.is_null() && *value != 0));
        self.push(json!({"inject": fields}));
        self.staging.unhealed.push(self.name(word));
    }

    fn await_hit(&mut self, word: &str) {
        let within = format!("{}s", self.stage.point.comes_within.as_secs());
        self.push(json!({"awaitFault": {"name": self.name(word), "for": within}}));
    }

    fn heal(&mut self, words: &[&str]) {
        let names = Vec::from_iter(words.iter().map(|word| self.name(word)));
        self.staging.unhealed.retain(|name| !names.contains(name));
        self.push(json!({"heal": names}));
    }

    fn only(&self, replica: &str) -> Json {
        json!({"replica": (self.stage.point.cast == Cast::WithStandby).then_some(replica)})
    }

    /// The fields of a fault that pick out requests like the point's.
    fn aim(&self) -> Json {
        let Point { verb, resource, object, node, gives_block, is_of_agent, .. } = self.stage.point;
        let mut aim = match verb {
            None if *gives_block => json!({"node": node}),
            _ => json!({"verbs": verb.map(|it| [it]), "resource": resource, "object": object}),
        };
        if !is_of_agent {
            overlay(&mut aim, self.only("leader"));
        }
        aim
    }

    fn gate(&mut self, word: &str, is_after_landing: bool, earlier: usize) {
        let (fault, times) = match self.stage.point.sort() {
            Sort::Event => ("stallWatch", None),
            _ => (if is_after_landing { "holdReply" } else { "hold" }, Some(1)),
        };
        self.inject(word, json!(fault), &[self.aim(), json!({"after": earlier, "times": times})]);
    }

    /// A retry meets its fate until the end, which keeps the target in doubt for as long.
    fn outcomes(&mut self, request: Option<Fate>, retry: Option<Fate>, earlier: usize) {
        for (word, fate, times) in [("request", request, Some(1)), ("retry", retry, None)] {
            let fault = match fate {
                None | Some(Fate::ReplyLate) => continue,
                Some(Fate::Refused(status)) => json!({"refuse": status}),
                Some(Fate::ReplyLost) => json!("loseReply"),
                Some(Fate::LandsWithError) => json!({"failAfterLanding": 500}),
                Some(Fate::LandsLate) => json!({"failBeforeLanding": 504}),
                Some(Fate::KilledBefore) => json!("kill"),
                Some(Fate::KilledAfter) => json!("killAfterLanding"),
                Some(Fate::Silent) => json!("silence"),
            };
            self.late.extend((fate == Some(Fate::LandsLate)).then_some(word));
            // A request that the first rule lets pass is not shown to the second.
            let after = if word == "request" { earlier } else { 0 };
            self.inject(word, fault, &[self.aim(), json!({"after": after, "times": times})]);
        }
    }

    fn watched(&self, whose: &str) -> [Json; 2] {
        let resource = self.stage.pools.filter(|&it| it == self.stage.point.resource);
        [json!({"resource": resource}), self.only(whose)]
    }

    fn hinder_watch(&mut self, trouble: WatchTrouble, whose: &str) {
        let (word, fault) = match trouble {
            WatchTrouble::Stalled => ("watch", json!("stallWatch")),
            WatchTrouble::Lagging => ("watch", json!({"delayWatch": millis(self.stage.quiet)})),
            WatchTrouble::Paced => ("backlog", json!("stallWatch")),
            WatchTrouble::Cut => ("watch", json!("cutWatch")),
            WatchTrouble::Expired | WatchTrouble::Refused => ("cut", json!("cutWatch")),
            WatchTrouble::Silent => return,
        };
        self.inject(word, fault, &self.watched(whose));
        if trouble == WatchTrouble::Expired {
            self.inject("watch", json!("expireWatch"), &self.watched(whose));
        }
    }

    /// The target gets the news once it has acted on the request's outcome. A relist with no outcome to wait for comes
    /// while the request is held.
    fn reconnect_watch(&mut self, trouble: WatchTrouble, whose: &str) {
        let [resource, replica] = self.watched(whose);
        match trouble {
            WatchTrouble::Paced => {
                self.push(json!("awaitQuiet"));
                self.inject("watch", json!({"paceWatch": millis(self.stage.quiet / 2)}), &[resource, replica]);
                return self.heal(&["backlog"]);
            }
            WatchTrouble::Expired => {}
            WatchTrouble::Refused => {
                self.inject("watch", json!({"refuse": 500}), &[json!({"verbs": ["list", "watch"]}), resource, replica])
            }
            WatchTrouble::Silent => {
                self.inject("watch", json!("silence"), &[json!({"verbs": ["watch"]}), resource, replica])
            }
            _ => return,
        }
        if trouble != WatchTrouble::Silent {
            self.heal(&["cut"]);
        }
        self.push(json!({"awaitFault": {"name": self.name("watch"), "for": RETRY_WITHIN}}));
    }

    fn change(&mut self, change: Change) {
        let Point { node, holder, .. } = self.stage.point;
        self.push(match change {
            Change::NodeDeleted | Change::NodeRecreated => json!({"deleteNodes": [node]}),
            Change::NodeUpdated => json!({"updateNodes": {"nodes": [node], "labels": {"ipamcheck/updated": "yes"}}}),
            Change::NodeGivenBlock => json!({"moveBlocks": {"from": holder, "to": node}}),
            Change::HolderDeleted => json!({"deleteNodes": [holder]}),
            Change::RivalDeleted => json!({"deleteNodes": ["rival-1"]}),
        });
        if change == Change::NodeRecreated {
            self.push(json!({"addNodes": [node]}));
        }
    }

    fn hinder_process(&mut self, trouble: ProcessTrouble) {
        let is_alone = self.stage.point.cast == Cast::Alone;
        match trouble {
            ProcessTrouble::Stopped if is_alone => self.push(json!("stopTarget")),
            ProcessTrouble::Killed if is_alone => self.push(json!("killTarget")),
            ProcessTrouble::Stopped => self.push(json!({"stopReplica": "leader"})),
            ProcessTrouble::Killed => self.push(json!({"killReplica": "leader"})),
            ProcessTrouble::Paused => self.push(json!({"pauseReplica": "leader"})),
            ProcessTrouble::CutOff => self.inject("process", json!("partition"), &[self.only("leader")]),
            ProcessTrouble::LosesLease => {
                self.inject("process", json!({"refuse": 500}), &[json!({"resource": "leases"}), self.only("leader")]);
                self.push(if is_alone { json!({"awaitQuiet": {"for": "5s"}}) } else { json!("awaitQuiet") });
                self.heal(&["process"]);
                self.staging.after.extend((!is_alone).then(|| json!({"stopReplica": "leader"})));
            }
        }
    }

    /// With a standby, the one that went stays down, so that the standby is sure to take over.
    fn restart(&mut self) {
        if self.stage.point.cast == Cast::Alone {
            let late = std::mem::take(&mut self.late);
            if !late.is_empty() {
                self.heal(&late);
            }
            self.push(json!({"startTarget": {"wait": false}}));
        }
    }
}

fn millis(period: Duration) -> String {
    format!("{}ms", period.as_millis())
}
