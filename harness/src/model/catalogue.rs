//! The requirements, read from the one file that lists them.

use std::sync::LazyLock;

use serde::Deserialize;

use super::backend::Backend;

#[derive(Debug, Deserialize)]
pub(crate) struct Catalogue {
    pub suite: u32,
    pub invariants: Vec<Requirement>,
    pub expectation: Requirement,
    pub start: Requirement,
    pub profiles: Vec<Profile>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Profile {
    pub name: String,
    pub title: String,
    #[serde(default)]
    pub judges: Judged,
    #[serde(default)]
    pub trigger: Trigger,
    /// The only back end on which it can run.
    pub backend: Option<Backend>,
    pub requirements: Vec<Requirement>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Judged {
    #[default]
    Target,
    Cluster,
}

/// What it takes for a cluster to meet a profile's scenarios, the most ordinary first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Trigger {
    #[default]
    Everyday,
    Change,
    Fault,
    Disaster,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Requirement {
    pub id: String,
    #[serde(default)]
    pub level: Level,
    pub text: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    #[default]
    Must,
    Should,
}

pub(crate) static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    serde_saphyr::from_str(include_str!("../../requirements.yaml")).expect("the built-in catalogue is well-formed")
});

impl Catalogue {
    pub fn profile(&self, name: &str) -> Option<&Profile> {
        self.profiles.iter().find(|profile| profile.name == name)
    }

    pub fn profile_names(&self) -> impl Iterator<Item = &str> {
        self.profiles.iter().map(|profile| profile.name.as_str())
    }

    /// Where a profile comes in listings. Scenarios without one come last.
    pub fn rank(&self, profile: Option<&str>) -> usize {
        self.profile_names().position(|name| Some(name) == profile).unwrap_or(usize::MAX)
    }

    pub fn requirements(&self) -> impl Iterator<Item = &Requirement> {
        self.invariants
            .iter()
            .chain(self.profiles.iter().flat_map(|profile| &profile.requirements))
            .chain([&self.expectation, &self.start])
    }

    /// Whether these are some requirements, and only SHOULD ones.
    pub fn are_all_optional(&self, ids: &[String]) -> bool {
        !ids.is_empty() && ids.iter().all(|id| self.requirement(id).is_some_and(|found| found.level == Level::Should))
    }

    pub fn requirement(&self, id: &str) -> Option<&Requirement> {
        self.requirements().find(|requirement| requirement.id == id)
    }
}
