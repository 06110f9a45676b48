//! The steps of outages, failovers and faults, and what may fairly happen during each.

use std::mem::take;

use serde_json::json;

use super::draft::{Draft, Fair, require};
use super::plan::{Action, Disruption, Node};
use super::scope::StepGroup;
use crate::spec::scenario::Need;
use crate::sweep::dimensions::{ProcessTrouble, Value, Values, are_fair, are_whole};
use crate::sweep::point::{Cast, Point};
use crate::sweep::staging::{Stage, Staging};

impl Draft<'_> {
    /// Leaves in `meanwhile` what was taken.
    pub fn disruption(&mut self, disruption: &Disruption, meanwhile: &mut Vec<Action>) -> Fair {
        match disruption {
            Disruption::Outage { kill } => self.outage(*kill, meanwhile),
            Disruption::Failover { kill } => self.failover(*kill, meanwhile),
            Disruption::Pause => self.pause(meanwhile),
            Disruption::ApiServerRestart => self.restart_api_server(meanwhile),
            Disruption::Fault(values, node) => self.fault(values, node, meanwhile),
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

    fn fault(&mut self, values: &Values, node: &Node, meanwhile: &mut Vec<Action>) -> Fair {
        let cast = match (self.is_alone(), self.plan.standby) {
            (true, _) => Cast::Alone,
            (_, true) => Cast::WithStandby,
            _ => Cast::Changing,
        };
        let point = Point::write_for(self.spell(node.name), cast);
        require(are_fair(&point, values) && are_whole(values) && node.preset.is_empty())?;
        // A write for a namesake may still be under way, and would use the fault up.
        require(!self.names_used.contains(&node.name))?;
        let (restarts, pauses) =
            (values.iter().any(|it| it.ends_process()), values.contains(&Value::Process(ProcessTrouble::Paused)));
        require(self.may_start() && (!restarts || self.scope.kinds.contains(&StepGroup::Restarts)))?;
        require(self.scope.meets(Need::Signals) || !(pauses || (restarts && cast != Cast::Alone)))?;
        // Else the start after a kill would be taken for the first.
        if restarts && !self.steps.contains(&json!("startTarget")) {
            self.steps.insert(0, json!("startTarget"));
        }

        // Steps of one sort are merged, so each part starts from none.
        let earlier = take(&mut self.steps);
        self.take(&Action::Add(node.clone()))?;
        require(self.forecast.has_room_for(self.node(node.name)?))?;
        let addition = take(&mut self.steps);
        self.take_node_actions(meanwhile);
        self.faults += 1;
        let (meanwhile, prefix) = (&take(&mut self.steps), &format!("fault-{}", self.faults));
        let Staging { before, after, unhealed } =
            Stage { point: &point, pools: None, quiet: self.scope.quiet, prefix, meanwhile }.stage(values);
        self.steps = [earlier, before, addition, after].concat();
        if !unhealed.is_empty() {
            self.steps.extend([json!("awaitQuiet"), json!({"heal": unhealed})]);
        }
        self.steps.extend(pauses.then(|| json!("resumeReplicas")));
        self.steps.extend(restarts.then(|| json!("startTarget")));
        self.ingredients.extend(values.iter().map(|it| it.family()).chain(values.is_empty().then_some("held-write")));
        Some(())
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
}
