//! Steps for what a replica tells its operator: by its log, and at its HTTP port.

use super::lifecycle::resolve;
use crate::host::{http, logs};
use crate::model::history::{EndpointAnswer, Observation};
use crate::runner::{Played, ScenarioRun};
use crate::spec::scenario::steps::{ExpectEndpoint, ExpectLog, ReportingStep};

/// How many lines of a page go into the history, beside those that the step asks about.
const FIRST_LINES: usize = 10;

pub(super) async fn play(run: &mut ScenarioRun, step: &ReportingStep) -> Played {
    let (replica, patience) = (resolve(run, step.replica()).await?, run.config.patience);
    let read = async |run: &mut ScenarioRun| {
        Ok(match step {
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
    run.poll(patience, read).await
}

fn lines_of_note(body: &str, wanted: &EndpointAnswer) -> Vec<String> {
    let starts = wanted.lines.iter().map(|line| line.split_whitespace().next().unwrap_or_default());
    let texts = Vec::from_iter(starts.chain(wanted.mentions.iter().flat_map(|text| text.lines())));
    let lines = body
        .lines()
        .enumerate()
        .filter(|(index, line)| *index < FIRST_LINES || texts.iter().any(|it| line.contains(it)));
    lines.map(|(_, line)| line.into()).collect()
}
