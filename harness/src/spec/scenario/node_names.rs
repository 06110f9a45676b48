//! The names of a scenario's nodes. Validation and the runner share it, so they agree on every name.

use std::collections::{BTreeMap, HashMap};

use globset::{Glob, GlobMatcher};

use crate::model::world::{Node, World};
use crate::spec::yaml::Problem;

#[derive(Clone, Debug, Default)]
pub(crate) struct NodeNames {
    /// The names that steps may use, each with the number of nodes that were added before it.
    given: BTreeMap<String, usize>,
    last_numbers: HashMap<String, usize>,
    added: usize,
    /// What the cluster has before each name that the scenario writes.
    prefix: String,
}

pub(crate) fn glob(pattern: &str) -> Result<GlobMatcher, Problem> {
    let glob = Glob::new(pattern).map_err(|error| Problem::new(error.to_string()).help("use `*` for any text"))?;
    Ok(glob.compile_matcher())
}

impl NodeNames {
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

    /// The node that steps know by this name, unless they are done with it.
    pub fn node<'a>(&self, world: &'a World, name: &str) -> Option<&'a Node> {
        world.nodes.get(name).filter(|node| self.given.contains_key(name) && !node.is_let_go())
    }

    pub fn next(&mut self, world: &World, prefix: &str) -> String {
        loop {
            let number = self.last_numbers.entry(prefix.into()).and_modify(|it| *it += 1).or_insert(1);
            let name = format!("{}{prefix}-{number}", self.prefix);
            if self.node(world, &name).is_none() {
                return name;
            }
        }
    }

    pub fn add(&mut self, name: &str) {
        self.given.insert(name.into(), self.added);
        self.added += 1;
    }

    /// Hides a node from later steps.
    pub fn forget(&mut self, name: &str) {
        self.given.remove(name);
    }

    /// The nodes that these names or globs stand for, oldest first. With none given: all that are not being deleted.
    pub fn select(&self, world: &World, patterns: Option<&[String]>) -> Result<Vec<String>, Problem> {
        let known = || self.given.keys().filter_map(|name| self.node(world, name));
        let matching = |pattern: String| {
            if let Some(exact) = self.node(world, &pattern) {
                return Ok(vec![exact]);
            }
            let glob = glob(&pattern)?;
            let found = Vec::from_iter(known().filter(|node| glob.is_match(&node.state.name)));
            if found.is_empty() {
                return Err(Problem::unknown("node", &pattern, known().map(|node| node.state.name.as_str())));
            }
            Ok(found)
        };
        let nodes = match patterns {
            None => known().filter(|node| !node.asked.deletion).collect(),
            Some(all) => all.iter().map(|it| matching(self.full_name(it))).collect::<Result<Vec<_>, _>>()?.concat(),
        };
        if nodes.is_empty() {
            return Err(Problem::new("this step is about no node").help("name some nodes, and add them first"));
        }
        let names = nodes.iter().map(|node| (self.given[&node.state.name], node.state.name.clone()));
        Ok(BTreeMap::from_iter(names).into_values().collect())
    }
}
