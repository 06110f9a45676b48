//! `ipamcheck list`

use clap::{Args, ValueEnum};

use super::say;
use super::selection::Filters;
use crate::model::catalogue::{CATALOGUE, Level};
use crate::model::error::Result;
use crate::report::{Status, table};
use crate::spec::target::{Target, built_in_names};

#[derive(Args)]
pub(super) struct List {
    #[arg(default_value = "scenarios")]
    what: Subject,
    #[command(flatten)]
    filters: Filters,
}

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    Scenarios,
    Profiles,
    Requirements,
    Targets,
}

impl List {
    pub fn execute(self) -> Result<Status> {
        let choices = self.filters.choose(&[], None)?;
        let scenarios: Vec<_> = choices.iter().filter(|(_, chosen)| *chosen).map(|(scenario, _)| scenario).collect();
        let in_profile = |name: &str| scenarios.iter().filter(|scenario| scenario.profile() == Some(name)).count();
        let profiles = CATALOGUE.profiles.iter().filter(|profile| in_profile(&profile.name) > 0);
        let rows: Vec<[String; 3]> = match self.what {
            Subject::Scenarios => scenarios
                .iter()
                .map(|it| {
                    let extended = if it.is_extended() { " (extended)" } else { "" };
                    [it.name().into(), it.profile().unwrap_or_default().into(), it.verifies().join(", ") + extended]
                })
                .collect(),
            Subject::Profiles => profiles
                .map(|it| [it.name.clone(), format!("{} scenarios", in_profile(&it.name)), it.title.clone()])
                .collect(),
            Subject::Requirements => (CATALOGUE.invariants.iter().chain(profiles.flat_map(|it| &it.requirements)))
                .map(|it| {
                    [it.id.clone(), if it.level == Level::Must { "MUST" } else { "SHOULD" }.into(), it.text.clone()]
                })
                .collect(),
            Subject::Targets => return list_targets(),
        };
        say(table(rows));
        Ok(Status::Success)
    }
}

fn list_targets() -> Result<Status> {
    for name in built_in_names() {
        let file = Target::describe_built_in(name)?;
        say(format_args!("{name}\n  {}", file.description.as_deref().unwrap_or_default()));
        say(format_args!("  claims:   {}", file.profiles.join(", ")));
        if let Some(requires) = &file.requires {
            say(format_args!("  needs:    {requires}\n            {}", file.settings_to_give().trim_start()));
        }
        say(format_args!("  run with: {}", file.tested_with.as_deref().unwrap_or("not run")));
    }
    Ok(Status::Success)
}
