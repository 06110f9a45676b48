//! Steps for what a replica tells its operator: by its log, and at its HTTP port.

use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use http::Uri;
use http::uri::PathAndQuery;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::time::timeout;

use super::StepFamily;
use super::lifecycle::{ReplicaRef, resolve};
use crate::model::duration::Period;
use crate::runner::waits::retry;
use crate::runner::{Played, ScenarioRun, Stop};
use crate::spec::scenario::{Checked, Need, Needs, Validator};
use crate::spec::yaml::{Node, Problem, Problems};

const PAUSE: Duration = Duration::from_millis(100);
const LARGEST_PAGE: usize = 16 << 20;
const MOST_QUOTED: usize = 200;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) enum ReportingStep {
    /// Waits until a replica gives this answer at its `port`.
    ExpectEndpoint(ExpectEndpoint),
    /// Waits for a line in a replica's log.
    ExpectLog(ExpectLog),
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectEndpoint {
    /// Default: the leader.
    pub replica: Option<ReplicaRef>,
    /// Such as `/readyz`.
    pub path: String,
    #[serde(default = "ok")]
    pub status: u16,
    /// Whole lines that the body must have.
    #[serde(default)]
    pub lines: Vec<String>,
    /// Texts that the body must contain.
    #[serde(default)]
    pub mentions: Vec<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExpectLog {
    /// Default: the leader.
    pub replica: Option<ReplicaRef>,
    /// Texts that one line must contain.
    pub mentions: Vec<String>,
}

fn ok() -> u16 {
    200
}

impl ReportingStep {
    fn replica(&self) -> ReplicaRef {
        let (Self::ExpectEndpoint(ExpectEndpoint { replica, .. }) | Self::ExpectLog(ExpectLog { replica, .. })) = self;
        replica.unwrap_or(ReplicaRef::Leader)
    }
}

impl StepFamily for ReportingStep {
    fn needs(&self, needs: &mut Needs) {
        needs.add(Need::Signals);
    }

    fn validate(&self, paper: &mut Validator, _: &Node, _: &mut Problems) -> Checked {
        match self {
            Self::ExpectEndpoint(expect) if !is_path(&expect.path) => {
                Err(Problem::new(format!("`{}` is no path", expect.path)).help("write one such as `/readyz`"))
            }
            Self::ExpectEndpoint(expect) if !(100..600).contains(&expect.status) => {
                Err(Problem::new("that is no HTTP status").help("use one from 100 to 599, such as 503"))
            }
            Self::ExpectLog(expect) if expect.mentions.iter().all(String::is_empty) => {
                Err(Problem::new("this step expects nothing").help("give `mentions` a text"))
            }
            _ => paper.must_be_running().and(self.replica().check(paper)),
        }
    }

    async fn play(&self, run: &mut ScenarioRun) -> Played {
        let (replica, patience) = (resolve(run, self.replica()).await?, run.config.patience);
        let (port, log) = (run.replicas.port(replica), run.replicas.log(replica));
        let check = || async {
            match self {
                Self::ExpectEndpoint(expect) => expect.check(port, patience).await,
                Self::ExpectLog(expect) => expect.check(log).await,
            }
        };
        let unmet = |complaint| Stop::Unmet(format!("after {}, {complaint}", Period(patience)));
        retry(patience, PAUSE, |_| true, check).await.map_err(unmet)
    }
}

fn is_path(text: &str) -> bool {
    text.starts_with('/') && text.parse::<PathAndQuery>().is_ok()
}

impl ExpectEndpoint {
    async fn check(&self, port: u16, patience: Duration) -> Result<(), String> {
        let path = &self.path;
        let answer = timeout(patience, get(port, path)).await.unwrap_or_else(|late| Err(late.into()));
        let (status, body) =
            answer.map_err(|error| format!("{path} gives no answer at the target's `port`: {error}"))?;
        self.complaint(status, &body).map_or(Ok(()), |complaint| Err(format!("{path} {complaint}")))
    }

    fn complaint(&self, status: u16, body: &str) -> Option<String> {
        let quote = |text: &str| format!("{:?}", String::from_iter(text.trim().chars().take(MOST_QUOTED)));
        if status != self.status {
            return Some(format!("answers {status} and not {}: {}", self.status, quote(body)));
        }
        if let Some(text) = self.mentions.iter().find(|text| !body.contains(*text)) {
            return Some(format!("does not mention {text:?}: {}", quote(body)));
        }
        let missing = self.lines.iter().find(|wanted| body.lines().all(|line| line != *wanted))?;
        let first_word = |line| str::split_whitespace(line).next();
        let nearest = body.lines().find(|line| first_word(line) == first_word(missing));
        let nearest = nearest.map(|line| format!(", but {}", quote(line))).unwrap_or_default();
        Some(format!("has no line {missing:?}{nearest}"))
    }
}

async fn get(port: u16, path: &str) -> Result<(u16, String), Box<dyn std::error::Error + Send + Sync>> {
    let uri = Uri::builder().scheme("http").authority(format!("127.0.0.1:{port}")).path_and_query(path).build()?;
    let client = Client::builder(TokioExecutor::new()).build_http::<Empty<Bytes>>();
    let (head, body) = client.get(uri).await?.into_parts();
    let body = Limited::new(body, LARGEST_PAGE).collect().await?.to_bytes();
    Ok((head.status.as_u16(), String::from_utf8_lossy(&body).into()))
}

impl ExpectLog {
    async fn check(&self, log: &Path) -> Result<(), String> {
        let fits = |line: &str| self.mentions.iter().all(|text| line.contains(text));
        let is_there = crate::host::logs::read(log).lines().any(fits);
        is_there.then_some(()).ok_or_else(|| format!("no line of the log mentions {:?}", self.mentions))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(200, "up 1\r\nwaiting 2\r\n", None)]
    #[case(503, "waiting 2\n", Some(r#"answers 503 and not 200: "waiting 2""#))]
    #[case(200, "up 1\n", Some(r#"does not mention "waiting": "up 1""#))]
    #[case(200, "up 10\nwaiting 2\n", Some(r#"has no line "up 1", but "up 10""#))]
    #[case(200, "waiting 2\n", Some(r#"has no line "up 1""#))]
    fn an_answer_must_fit_in_every_part(#[case] status: u16, #[case] body: &str, #[case] complaint: Option<&str>) {
        let (lines, mentions) = (vec!["up 1".into()], vec!["waiting".into()]);
        let expect = ExpectEndpoint { replica: None, path: "/".into(), status: 200, lines, mentions };
        assert_eq!(expect.complaint(status, body).as_deref(), complaint);
    }

    #[rstest]
    #[case("/readyz?verbose", true)]
    #[case("readyz", false)]
    #[case("@example.com/", false)]
    #[case("/a b", false)]
    fn a_path_can_name_no_other_host(#[case] text: &str, #[case] expected: bool) {
        assert_eq!(is_path(text), expected);
    }
}
