//! Steps for what a replica tells its operator: by its log, and at its HTTP port.

use std::time::Duration;

use super::lifecycle::resolve;
use crate::host::{http, logs};
use crate::model::history::{EndpointAnswer, Expectation, Observation};
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{ExpectEndpoint, ExpectLog, ReportingStep};

/// How many lines of a page go into the history, beside those that the step asks about.
const FIRST_LINES: usize = 10;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pub(super) async fn play(run: &mut ScenarioRun, step: &ReportingStep) -> Played {
    let (replica, patience) = (resolve(run, step.replica()).await?, run.config.patience);
    let read = async |run: &mut ScenarioRun| {
        Played::Ok(match step {
            ReportingStep::ExpectLog(ExpectLog { mentions, .. }) => {
                let log = logs::read(run.replicas.log(replica));
                let count = log.lines().filter(|line| mentions.iter().all(|text| line.contains(text))).count();
                Observation::LogLines { mentions: mentions.clone(), count }
            }
            ReportingStep::ExpectEndpoint(ExpectEndpoint { path, status, lines, mentions, .. }) => {
                let wanted = EndpointAnswer { status: *status, lines: lines.clone(), mentions: mentions.clone() };
                let answer = http::get(run.replicas.port(replica), path, patience).await;
                let answer = answer.map(|(status, body)| (status, lines_of_note(&body, &wanted)));
                Observation::Endpoint { path: path.clone(), wanted, answer }
            }
        })
    };
    run.poll(patience, &read).await?;
    let ReportingStep::ExpectEndpoint(ExpectEndpoint { during: Some(during), .. }) = step else { return Ok(()) };
    let since = run.recorder.now();
    while !run.clock.has_passed(since, during.0).await? {
        tokio::time::sleep(BETWEEN_LOOKS).await;
        let seen = read(run).await?;
        run.check(Expectation::Seen(seen))?;
    }
    Ok(())
}

fn lines_of_note(body: &str, wanted: &EndpointAnswer) -> Vec<String> {
    let starts = wanted.lines.iter().map(|line| line.split_whitespace().next().unwrap_or_default());
    let texts = Vec::from_iter(starts.chain(wanted.mentions.iter().flat_map(|text| text.lines())));
    let is_of_note = |&(index, line): &(usize, &str)| index < FIRST_LINES || texts.iter().any(|it| line.contains(it));
    body.lines().enumerate().filter(is_of_note).map(|(_, line)| line.into()).collect()
}
