//! The nodes that a scenario has made. Validation and the runner share it, so they agree on every name.

use std::collections::{BTreeMap, HashMap};

use globset::{Glob, GlobMatcher};

use crate::model::selector::Labels;
use crate::spec::yaml::Problem;

#[derive(Clone, Debug, Default)]
pub(crate) struct ExpectedNodes {
    members: BTreeMap<String, Member>,
    last_numbers: HashMap<String, usize>,
    added: usize,
    /// What the cluster has before each name that the scenario writes.
    prefix: String,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Member {
    pub labels: Labels,
    pub finalizers: Vec<String>,
    pub terminating: bool,
    order: usize,
}

pub(crate) fn glob(pattern: &str) -> Result<GlobMatcher, Problem> {
    let glob = Glob::new(pattern).map_err(|error| Problem::new(error.to_string()).help("use `*` for any text"))?;
    Ok(glob.compile_matcher())
}

impl ExpectedNodes {
    pub fn behind(prefix: String) -> Self {
        Self { prefix, ..Self::default() }
    }

    /// What the cluster calls a node.
    pub fn full_name(&self, written: &str) -> String {
        format!("{}{written}", self.prefix)
    }

    /// How many nodes were ever added.
    pub fn added(&self) -> usize {
        self.added
    }

    /// How many there are now.
    pub fn count(&self) -> usize {
        self.members.len()
    }

    pub fn get(&self, name: &str) -> Option<&Member> {
        self.members.get(name)
    }

    pub fn next_name(&mut self, prefix: &str) -> String {
        let number = self.last_numbers.entry(prefix.into()).or_default();
        loop {
            *number += 1;
            let name = format!("{}{prefix}-{number}", self.prefix);
            if !self.members.contains_key(&name) {
                return name;
            }
        }
    }

    pub fn add(&mut self, name: &str, labels: &Labels, finalizers: &[String]) {
        let (labels, finalizers) = (labels.clone(), finalizers.to_vec());
        self.members.insert(name.into(), Member { labels, finalizers, terminating: false, order: self.added });
        self.added += 1;
    }

    pub fn relabel(&mut self, name: &str, labels: &BTreeMap<String, Option<String>>) {
        let Some(member) = self.members.get_mut(name) else { return };
        for (key, value) in labels {
            match value {
                Some(value) => member.labels.insert(key.clone(), value.clone()),
                None => member.labels.remove(key),
            };
        }
    }

    pub fn delete(&mut self, name: &str) {
        self.change(name, |member| member.terminating = true);
    }

    pub fn finalize(&mut self, name: &str) {
        self.change(name, |member| member.finalizers.clear());
    }

    fn change(&mut self, name: &str, change: impl FnOnce(&mut Member)) {
        let Some(member) = self.members.get_mut(name) else { return };
        change(member);
        if member.terminating && member.finalizers.is_empty() {
            self.members.remove(name);
        }
    }

    /// The nodes that these names or globs stand for, oldest first. With none given: all that are not being deleted.
    pub fn select(&self, patterns: Option<&[String]>) -> Result<Vec<String>, Problem> {
        let mut chosen: Vec<(&String, &Member)> = match patterns {
            None => self.members.iter().filter(|(_, member)| !member.terminating).collect(),
            Some(patterns) => patterns
                .iter()
                .map(|each| self.matching(&self.full_name(each)))
                .collect::<Result<Vec<_>, _>>()?
                .concat(),
        };
        chosen.sort_by_key(|(_, member)| member.order);
        chosen.dedup_by_key(|(_, member)| member.order);
        if chosen.is_empty() {
            return Err(Problem::new("this step is about no node").help("name some nodes, and add them first"));
        }
        Ok(chosen.into_iter().map(|(name, _)| name.clone()).collect())
    }

    fn matching(&self, pattern: &str) -> Result<Vec<(&String, &Member)>, Problem> {
        if let Some(exact) = self.members.get_key_value(pattern) {
            return Ok(vec![exact]);
        }
        let glob = glob(pattern)?;
        let found: Vec<_> = self.members.iter().filter(|(name, _)| glob.is_match(name)).collect();
        if found.is_empty() {
            return Err(Problem::unknown("node", pattern, self.members.keys().map(String::as_str)));
        }
        Ok(found)
    }
}
