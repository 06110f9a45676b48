//! Selects the scenarios for a command.

use std::path::{Path, PathBuf};

use clap::Args;

use crate::host::process::quoted;
use crate::model::catalogue::CATALOGUE;
use crate::model::error::{Error, Result};
use crate::spec::scenario::{Scenario, glob, is_named, suite};
use crate::spec::target::built_in_names;
use crate::spec::yaml::did_you_mean;

#[derive(Args, Clone, Default)]
pub(super) struct Filters {
    /// Only this profile, claimed or not; may be repeated
    #[arg(long = "profile", value_name = "NAME", value_delimiter = ',')]
    pub profiles: Vec<String>,
    /// Only scenarios with such a name, in any profile; may be repeated
    #[arg(long = "scenario", value_name = "GLOB")]
    pub scenarios: Vec<String>,
}

/// A scenario, and whether it was asked for. Those that were not are the rest of a chosen profile.
pub(super) type Choice = (Scenario, bool);

pub(super) fn keep_chosen_profiles(choices: &mut Vec<Choice>) {
    let touched: Vec<_> = choices.iter().filter(|(_, chosen)| *chosen).map(|(it, _)| it.profile.clone()).collect();
    choices.retain(|(scenario, _)| touched.contains(&scenario.profile));
}

impl Filters {
    /// Chooses among the files at `paths`, or else the built-in suite, of which `claims` are the default profiles.
    pub fn choose(&self, paths: &[PathBuf], claims: Option<&[String]>) -> Result<Vec<Choice>> {
        if let Some(unknown) = self.profiles.iter().find(|name| CATALOGUE.profile(name).is_none()) {
            let help = did_you_mean(unknown, CATALOGUE.profile_names());
            return Err(Error::usage(format!("there is no profile `{unknown}`")).help(help));
        }
        if let Some((path, flag)) = paths.iter().find_map(|path| Some((path.display(), flag_for(path)?))) {
            let help = format!("did you mean `{flag} {}`?", quoted(path.to_string()));
            return Err(Error::usage(format!("{path}: there is no such file or folder")).help(help));
        }
        let mut all = if paths.is_empty() { Scenario::suite().to_vec() } else { suite::load(paths)? };
        let is_unfiltered = paths.is_empty() && self.profiles.is_empty() && self.scenarios.is_empty();
        let profiles = if is_unfiltered { claims } else { Some(&*self.profiles).filter(|it| !it.is_empty()) };
        all.retain(|it| profiles.is_none_or(|profiles| profiles.iter().any(|name| it.profile() == Some(name))));

        let mut chosen = vec![self.scenarios.is_empty(); all.len()];
        for pattern in &self.scenarios {
            let matcher = glob(pattern).map_err(|problem| Error::usage(format!("--scenario: {problem}")))?;
            let fits = |scenario: &Scenario| is_named(&matcher, scenario.name());
            if !all.iter().any(fits) {
                let help = did_you_mean(pattern, all.iter().map(Scenario::name));
                return Err(Error::usage(format!("--scenario {pattern} selects nothing")).help(help));
            }
            chosen.iter_mut().zip(&all).for_each(|(chosen, scenario)| *chosen |= fits(scenario));
        }
        let mut choices: Vec<Choice> = all.into_iter().zip(chosen).collect();
        keep_chosen_profiles(&mut choices);
        choices.sort_by_key(|(scenario, _)| CATALOGUE.rank(scenario.profile()));
        if choices.is_empty() {
            return Err(Error::usage("no scenario is selected").help("check --profile, and the target's `profiles`"));
        }
        Ok(choices)
    }
}

/// The flag that the user probably forgot, if this is not a path but a built-in name.
fn flag_for(path: &Path) -> Option<&'static str> {
    let word = path.to_str().filter(|_| !path.exists())?;
    let matcher = glob(word).ok()?;
    if CATALOGUE.profile(word).is_some() {
        Some("--profile")
    } else if built_in_names().any(|name| name == word) {
        Some("--target")
    } else {
        Scenario::suite().iter().any(|it| is_named(&matcher, it.name())).then_some("--scenario")
    }
}
