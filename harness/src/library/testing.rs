//! Scenarios as the tests of `cargo test` and nextest.

use std::io::Write;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Completion, Failed, Trial};

use crate::checker::Verdict;
use crate::library::harness::Harness;
use crate::report::defused;
use crate::spec::scenario::Scenario;

impl Harness {
    /// The `main` of a test target with `harness = false`: each scenario is a test, named `PROFILE::NAME`.
    ///
    /// One that the target or the back end cannot support is an ignored test. So is an extended one that fails
    /// without an overlap, unless the harness is [`strict`](crate::Builder::strict).
    ///
    /// ```no_run
    /// fn main() -> ipamcheck::Result<std::process::ExitCode> {
    ///     let harness = ipamcheck::Harness::builder("acme.yaml").build()?;
    ///     Ok(harness.test_main(harness.claimed()))
    /// }
    /// ```
    pub fn test_main<'a>(&self, scenarios: impl IntoIterator<Item = &'a Scenario>) -> ExitCode {
        let arguments = Arguments::from_args();
        let scenarios = Vec::from_iter(scenarios);
        if let Err(error) = self.config.known_failures.check_names(scenarios.iter().copied()) {
            eprintln!("error: {error}");
            return ExitCode::from(2);
        }
        let trials = scenarios.into_iter().map(|scenario| self.trial(scenario, &arguments)).collect();
        libtest_mimic::run(&arguments, trials).exit_code()
    }

    fn trial(&self, scenario: &Scenario, arguments: &Arguments) -> Trial {
        let name = format!("{}::{}", scenario.profile().unwrap_or("custom"), scenario.name().replace('/', "::"));
        let excuse = self.config.why_unsupported(scenario);
        let is_forced = arguments.ignored || arguments.include_ignored;
        match excuse {
            // A test shows why it is ignored only by running. nextest goes by the list, and never runs it.
            Some(excuse) if !is_forced && !arguments.list => {
                Trial::ignorable_test(name, || Ok(Completion::ignored_with(excuse)))
            }
            _ => {
                let (harness, scenario) = (self.clone(), scenario.clone());
                let is_lenient = !self.strict && !is_forced;
                Trial::ignorable_test(name, move || harness.complete(&scenario, is_lenient))
                    .with_ignored_flag(excuse.is_some())
            }
        }
    }

    fn complete(&self, scenario: &Scenario, is_lenient: bool) -> Result<Completion, Failed> {
        let outcome = self.run(scenario).map_err(|error| defused(&error.to_string()))?;
        if let Some(note) = outcome.unexpected_pass() {
            if self.fails_on_mended {
                return Err(note.into());
            }
            // `eprintln!` would be swallowed with the rest of a passing test's output.
            let _ = writeln!(std::io::stderr(), "{note}");
        }
        match outcome.verdict {
            Verdict::Passed => Ok(Completion::Completed),
            _ if outcome.is_known_failure() => Ok(Completion::ignored_with("it failed, as it is known to")),
            _ if outcome.inexpressible => Ok(Completion::ignored_with(outcome.reason.unwrap_or_default())),
            verdict if is_lenient && !outcome.counts(false) => {
                Ok(Completion::ignored_with(format!("extended, and {verdict}")))
            }
            _ => Err(outcome.into()),
        }
    }

    /// Runs the rows of a scenario, as the body of an ordinary or `rstest` test.
    ///
    /// Rows for an address family that the target does not claim are left out.
    ///
    /// # Panics
    ///
    /// With the whole explanation, unless some row ran and each passed or is a known failure.
    #[track_caller]
    pub fn assert_passes(&self, rows: &[Scenario]) {
        let mut rows_to_run: Vec<_> = rows.iter().filter(|row| !self.config.target.is_exempt_from(row)).collect();
        if rows_to_run.is_empty() {
            // It fails as unsupported, and says why.
            rows_to_run.push(rows.first().expect("there is a scenario to run"));
        }
        let faults: Vec<_> = rows_to_run.iter().filter_map(|row| self.complete(row, false).err()).collect();
        let explanations: Vec<_> = faults.iter().filter_map(Failed::message).collect();
        assert!(faults.is_empty(), "\n{}", explanations.join("\n\n"));
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    /// kube-controller-manager has no pool objects.
    fn harness_and_unsupported() -> (Harness, Vec<Scenario>) {
        (Harness::builder("kube-controller-manager").build().unwrap(), Scenario::built_in("deleted-pool-goes").unwrap())
    }

    #[rstest]
    #[case::plain(Arguments::default(), (1, 0))]
    #[case::included(Arguments { include_ignored: true, ..Arguments::default() }, (0, 1))]
    #[case::alone(Arguments { ignored: true, ..Arguments::default() }, (0, 1))]
    fn an_unsupported_scenario_never_passes(#[case] mut arguments: Arguments, #[case] ignored_and_failed: (u64, u64)) {
        let (harness, rows) = harness_and_unsupported();
        let log = tempfile::NamedTempFile::new().unwrap();
        arguments.logfile = Some(log.path().display().to_string());
        let counts = libtest_mimic::run(&arguments, vec![harness.trial(&rows[0], &arguments)]);
        assert_eq!((counts.num_ignored, counts.num_failed), ignored_and_failed);
        assert!(std::fs::read_to_string(log).unwrap().contains("the target has no `poolObject`"));
    }

    #[test]
    fn nextest_is_told_what_to_leave_out() {
        let (harness, unsupported) = harness_and_unsupported();
        let extended = harness.claimed().find(|it| it.is_extended() && harness.config.why_unsupported(it).is_none());
        let mandatory = Scenario::built_in("new-node").unwrap();
        let list = Arguments { list: true, ..Arguments::default() };
        let ignored =
            [&unsupported[0], extended.unwrap(), &mandatory[0]].map(|it| harness.trial(it, &list).has_ignored_flag());
        assert_eq!(ignored, [true, false, false]);
    }

    #[test]
    #[should_panic(expected = "deleted-pool-goes: unsupported")]
    fn an_unsupported_scenario_fails_an_ordinary_test() {
        let (harness, rows) = harness_and_unsupported();
        harness.assert_passes(&rows);
    }
}
