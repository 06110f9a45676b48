//! When things happened in a finished session.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

pub struct History(Vec<(Duration, Value)>);

impl History {
    pub fn read(out: &Path, session: &str) -> Self {
        let text = std::fs::read_to_string(out.join("scenarios").join(session).join("history.jsonl")).unwrap();
        let record = |line| {
            let mut record: Value = serde_json::from_str(line).unwrap();
            (Duration::from_micros(record["micros"].as_u64().unwrap()), record["event"].take())
        };
        Self(text.lines().skip(1).map(record).collect())
    }

    /// When the controller sent each such request.
    pub fn requests(&self, verb: &str, resource: &str) -> Vec<Duration> {
        self.times(|event| event["request"]["verb"] == verb && event["request"]["resource"] == resource).collect()
    }

    pub fn first(&self, chosen: impl Fn(&Value) -> bool) -> Duration {
        self.times(chosen).next().unwrap()
    }

    fn times(&self, chosen: impl Fn(&Value) -> bool) -> impl Iterator<Item = Duration> {
        self.0.iter().filter(move |(_, event)| chosen(event)).map(|&(at, _)| at)
    }
}
