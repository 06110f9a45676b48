//! A cluster for a test that is written in Rust.

use std::path::Path;

use crate::checker::Outcome;
use crate::library::harness::{Harness, block_on};
use crate::model::catalogue::Judged;
use crate::model::error::{Error, Result};
use crate::runner::{RunConfig, ScenarioRun, time_start};
use crate::spec::scenario::{Scenario, Validator, check_name, read_step};
use crate::spec::yaml::{Node, Problems, Source, Value};

/// An empty cluster whose every Node event is checked against the invariants, from [`Harness::session`].
///
/// Drive it with the steps of a scenario file, with a client of your own, or both. Give it pools only by steps, so that
/// the checker knows them, and end with [`finish`](Self::finish).
#[must_use = "a session judges nothing until `finish` is called"]
pub struct Session {
    run: ScenarioRun,
    validator: Validator,
}

impl Session {
    pub(crate) fn open(harness: &Harness, name: &str) -> Result<Self> {
        check_name("session", name, &Node::word(name))
            .map_err(|it| Error::usage(it.message).help(it.help.unwrap_or_default()))?;
        let scenario = Scenario::blank(name);
        // A session cannot be run again, so it must know beforehand how late the allocator starts.
        block_on(|| time_start(&harness.config))?;
        let run = block_on(|| ScenarioRun::open(&harness.config, &scenario))?;
        let mut validator = Validator::new(harness.config.target.file.replicas, false);
        // The test has a client of its own.
        validator.is_open_ended = true;
        Ok(Self { run, validator })
    }

    /// An administrator's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.run.prepared().cluster.access.kubeconfig
    }

    /// Plays one step, or a list of them, written as in a scenario file.
    ///
    /// An error means that the text is wrong. If the target fails a step, later ones do nothing, and
    /// [`finish`](Self::finish) tells.
    pub fn steps(&mut self, yaml: &str) -> Result<()> {
        let source = Source::new("<steps>", yaml);
        let documents = source.documents()?;
        let nodes = documents
            .iter()
            .flat_map(|it| if let Value::List(items) = &it.value { items } else { std::slice::from_ref(it) });
        let (mut validator, mut problems, mut steps) = (self.validator.clone(), Problems::default(), Vec::new());
        for node in nodes {
            if let Some(written) = problems.note(read_step(node)) {
                validator.step(&written.step, node, &mut problems);
                steps.push(written);
            }
        }
        problems.check(&source)?;
        let config: &RunConfig = self.run.config();
        let mut new_needs = validator.needs.0.difference(&self.validator.needs.0);
        if let Some(lack) = new_needs.find_map(|&need| config.lacks(need, Judged::Target)) {
            return Err(Error::usage(format!("these steps cannot be played: {lack}")));
        }
        self.validator = validator;
        block_on(|| async {
            for written in &steps {
                self.run.play(written).await;
            }
        });
        Ok(())
    }

    /// The blocks that a node has now, as the cluster spells them.
    pub fn blocks(&self, node: &str) -> Vec<String> {
        self.run.blocks(node)
    }

    /// Stops the target and takes its pools away. Later steps act on the target of `other`, which finds the same nodes.
    pub fn switch_target(&mut self, other: &Harness) {
        block_on(|| self.run.switch_to(&other.config));
        self.validator.forget_target();
    }

    /// Stops the target, and judges all that has happened.
    pub fn finish(self) -> Result<Outcome> {
        block_on(|| self.run.close()).map(|(outcome, _)| outcome)
    }
}
