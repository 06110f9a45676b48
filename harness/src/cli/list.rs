//! `ipamcheck list`

use clap::{Args, ValueEnum};

use super::say;
use super::selection::Filters;
use crate::catalogue::{CATALOGUE, Level};
use crate::error::Result;
use crate::report::Status;
use crate::target::{Target, built_in_names};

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
            Subject::Targets => built_in_names()
                .map(|name| {
                    let file = Target::describe_built_in(name)?;
                    Ok([
                        file.name,
                        file.description.unwrap_or_default(),
                        format!("Claims {}.", file.profiles.join(", ")),
                    ])
                })
                .collect::<Result<_>>()?,
        };
        let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or_default();
        let (first, second) = (width(0), width(1));
        rows.iter().for_each(|[a, b, c]| say(format_args!("{a:first$}  {b:second$}  {c}")));
        Ok(Status::Success)
    }
}
