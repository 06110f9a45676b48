//! Selects the scenarios for a command.

use std::path::{Path, PathBuf};

use clap::Args;
use globset::GlobMatcher;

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
    /// Leave out scenarios with such a name; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub skip: Vec<String>,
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
        // One list of skips can serve runs of different profiles.
        let skipped = self.skip.iter().map(|it| matcher_for("--skip", it, &all)).collect::<Result<Vec<_>>>()?;
        let is_unfiltered = paths.is_empty() && self.profiles.is_empty() && self.scenarios.is_empty();
        let profiles = if is_unfiltered { claims } else { Some(&*self.profiles).filter(|it| !it.is_empty()) };
        all.retain(|it| profiles.is_none_or(|profiles| profiles.iter().any(|name| it.profile() == Some(name))));

        let wanted = self.scenarios.iter().map(|it| matcher_for("--scenario", it, &all)).collect::<Result<Vec<_>>>()?;
        let choose = |scenario: Scenario| {
            let fits = |globs: &[GlobMatcher]| globs.iter().any(|glob| is_named(glob, scenario.name()));
            let is_chosen = (wanted.is_empty() || fits(&wanted)) && !fits(&skipped);
            (scenario, is_chosen)
        };
        let mut choices: Vec<Choice> = all.into_iter().map(choose).collect();
        keep_chosen_profiles(&mut choices);
        choices.sort_by_key(|(scenario, _)| CATALOGUE.rank(scenario.profile()));
        if choices.is_empty() {
            return Err(
                Error::usage("no scenario is selected").help("check --profile, --skip, and the target's `profiles`")
            );
        }
        Ok(choices)
    }
}

fn matcher_for(flag: &str, pattern: &str, all: &[Scenario]) -> Result<GlobMatcher> {
    let matcher = glob(pattern).map_err(|problem| Error::usage(format!("{flag}: {problem}")))?;
    if all.iter().any(|scenario| is_named(&matcher, scenario.name())) {
        return Ok(matcher);
    }
    let help = did_you_mean(pattern, all.iter().map(Scenario::name));
    Err(Error::usage(format!("{flag} {pattern} selects nothing")).help(help))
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
