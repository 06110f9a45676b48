//! The steps of outages, failovers and faults, and what may fairly happen during each.

use serde_json::{Value, json};

use super::draft::{Draft, Fair, require};
use super::plan::{Action, Disruption, Mishap, Node};
use crate::spec::scenario::Need;

impl Draft<'_> {
    /// Leaves in `meanwhile` what was taken.
    pub fn disruption(&mut self, disruption: &Disruption, meanwhile: &mut Vec<Action>) -> Fair {
        match disruption {
            Disruption::Outage { kill } => self.outage(*kill, meanwhile),
            Disruption::Failover { kill } => self.failover(*kill, meanwhile),
            Disruption::Pause => self.pause(meanwhile),
            Disruption::ApiServerRestart => self.restart_api_server(meanwhile),
            Disruption::Fault(mishap, node) => self.fault(*mishap, node, meanwhile),
        }
    }

    fn outage(&mut self, kill: bool, meanwhile: &mut Vec<Action>) -> Fair {
        self.ingredients.insert("restart");
        // Before anything has happened, the target just starts late.
        let is_late_start = self.steps.is_empty();
        if !is_late_start {
            self.steps.push(json!(if kill { "killTarget" } else { "stopTarget" }));
        }
        self.running = false;
        self.departed.clear();
        meanwhile.retain(|action| !matches!(action, Action::During(..)) && self.take_if_fair(action));
        require(self.may_start() && !(is_late_start && meanwhile.is_empty()))?;
        self.running = true;
        let was_only_stopped = self.steps.pop_if(|last| last == "stopTarget").is_some();
        self.steps.push(json!(if was_only_stopped { "restartTarget" } else { "startTarget" }));
        Some(())
    }

    fn failover(&mut self, kill: bool, meanwhile: &mut Vec<Action>) -> Fair {
        require(self.plan.standby && self.may_start())?;
        self.ingredients.insert("failover");
        self.steps.push(json!({if kill { "killReplica" } else { "stopReplica" }: "leader"}));
        self.take_node_actions(meanwhile);
        self.steps.push(json!("startTarget"));
        Some(())
    }

    /// With a standby it would be HA-04, which only `disasters` asks for.
    fn pause(&mut self, meanwhile: &mut Vec<Action>) -> Fair {
        require(self.scope.meets(Need::Signals) && self.is_alone())?;
        self.ingredients.insert("pause");
        self.steps.push(json!({"pauseReplica": "leader"}));
        self.take_node_actions(meanwhile);
        self.steps.push(json!("resumeReplicas"));
        require(!meanwhile.is_empty())
    }

    fn restart_api_server(&mut self, meanwhile: &mut Vec<Action>) -> Fair {
        // A write that lands as the harness's own watch is down could hide an overlap.
        require(self.is_alone() && self.may_start() && !self.unsettled)?;
        meanwhile.clear();
        self.ingredients.insert("api-server-restart");
        self.steps.push(json!("restartAPIServer"));
        Some(())
    }

    fn is_alone(&self) -> bool {
        !self.plan.standby && self.scope.replicas == 1
    }

    fn fault(&mut self, mishap: Mishap, node: &Node, meanwhile: &mut Vec<Action>) -> Fair {
        require(node.preset.is_empty())?;
        // A write for a namesake may still be under way, and would use the fault up.
        require(!self.names_used.contains(&node.name))?;
        let ingredient = match mishap {
            Mishap::RefusedWrite { status, times } => {
                self.inject_into_write(node, "refused", json!({"refuse": status}), Some(times))?;
                self.take_node_actions(meanwhile);
                self.await_nodes();
                "refused-write"
            }
            Mishap::LostReply => {
                self.inject_into_write(node, "lost", json!("loseReply"), Some(1))?;
                self.take_node_actions(meanwhile);
                "lost-reply"
            }
            Mishap::TimedOutWrite { lands_later } => {
                let fault = json!({if lands_later { "failBeforeLanding" } else { "failAfterLanding" }: 504});
                let timeout = self.inject_into_write(node, "timeout", fault, Some(1))?;
                self.take_node_actions(meanwhile);
                self.heal(&timeout);
                "timed-out-write"
            }
            Mishap::DelayedWatch => {
                let delayed = self.inject("delayed", json!({"fault": {"delayWatch": "300ms"}}));
                self.add_with_room(node)?;
                self.take_node_actions(meanwhile);
                self.await_fault(&delayed);
                self.heal(&delayed);
                "delayed-watch"
            }
            Mishap::RoughRelist => {
                require(self.may_start())?;
                self.serve(node)?;
                self.inject("pages", json!({"fault": "shortPages", "optional": true}));
                let refused = self.inject("refused", json!({"fault": {"refuse": 500}, "verbs": ["list"], "times": 1}));
                self.inject("expired", json!({"fault": "expireWatch", "optional": true}));
                self.take_node_actions(meanwhile);
                self.await_fault(&refused);
                "refused-list"
            }
            Mishap::HeldWrite => {
                let held = self.inject_into_write(node, "held", json!("holdWrite"), None)?;
                self.take_node_actions(meanwhile);
                self.heal(&held);
                "held-write"
            }
            Mishap::StalledWatch => {
                self.serve(node)?;
                let stalled = self.inject("stalled", json!({"fault": "stallWatch"}));
                self.take_node_actions(meanwhile);
                require(!meanwhile.is_empty())?;
                self.await_fault(&stalled);
                self.heal(&stalled);
                "stalled-watch"
            }
            Mishap::Relist => {
                self.serve(node)?;
                let cut = self.inject("cut", json!({"fault": "cutWatch"}));
                self.await_fault(&cut);
                self.take_node_actions(meanwhile);
                let expired = self.inject("expired", json!({"fault": "expireWatch"}));
                self.heal(&cut);
                self.await_fault(&expired);
                "relist"
            }
            Mishap::Partition => {
                // A leader that loses its lease is started again, and may refuse to start without an API server.
                require(self.is_alone())?;
                self.serve(node)?;
                let partition = self.inject("partition", json!({"fault": "partition"}));
                self.await_fault(&partition);
                self.take_node_actions(meanwhile);
                self.heal(&partition);
                "partition"
            }
        };
        self.ingredients.insert(ingredient);
        Some(())
    }

    /// Adds a node, and waits until the write that serves it has met a fault. Returns the fault's name.
    fn inject_into_write(&mut self, node: &Node, word: &str, fault: Value, times: Option<usize>) -> Fair<String> {
        let mut fields = json!({"fault": fault, "node": self.spell(node.name)});
        if let Some(times) = times {
            fields["times"] = times.into();
        }
        let name = self.inject(word, fields);
        self.add_with_room(node)?;
        self.await_fault(&name);
        Some(name)
    }

    /// Once it has served this node, the target is known to have a working watch for a fault to hit.
    fn serve(&mut self, node: &Node) -> Fair {
        self.add_with_room(node)?;
        self.await_nodes();
        Some(())
    }

    fn add_with_room(&mut self, node: &Node) -> Fair {
        self.take(&Action::Add(node.clone()))?;
        require(self.forecast.has_room_for(self.node(node.name)?))
    }

    /// A target that is hindered cannot be held to know of a new pool, or of a block that someone else set.
    fn take_node_actions(&mut self, actions: &mut Vec<Action>) {
        actions.retain(|action| match action {
            Action::Add(node) => node.preset.is_empty() && self.take_if_fair(action),
            Action::Delete(_) | Action::Finalize(_) | Action::Relabel(..) | Action::Age(..) => {
                self.take_if_fair(action)
            }
            _ => false,
        });
    }

    fn take_if_fair(&mut self, action: &Action) -> bool {
        self.attempt(|draft| draft.take(action)).is_some()
    }

    fn inject(&mut self, word: &str, mut fields: Value) -> String {
        self.faults += 1;
        let name = format!("{word}-{}", self.faults);
        if let Some(fields) = fields.as_object_mut() {
            fields.shift_insert(0, "name".into(), json!(name));
        }
        self.steps.push(json!({"inject": fields}));
        name
    }

    fn await_fault(&mut self, name: &str) {
        self.steps.push(json!({"awaitFault": {"name": name}}));
    }

    fn heal(&mut self, name: &str) {
        self.steps.push(json!({"heal": [name]}));
    }
}
