//! Picks the few lines of a long log that bear on a failure.

use crate::host::logs::{LogLine, begins_crash};

const MOST_LINES: usize = 15;
const OF_A_CRASH: usize = 8;

/// A crash first. Then the latest lines that are errors and name one of the `nodes`, that only name one, and that are only
/// errors. They keep their order.
pub(super) fn telling_lines<'a>(log: &'a [LogLine], nodes: &[&str]) -> Vec<&'a str> {
    let crash = log.iter().position(|line| begins_crash(&line.text)).unwrap_or(log.len());
    let weigh = |(index, line): (usize, &LogLine)| {
        let is_in_crash = (crash..crash + OF_A_CRASH).contains(&index);
        ([is_in_crash, nodes.iter().any(|node| names(&line.text, node)), is_error(&line.text)], index)
    };
    let mut chosen = Vec::from_iter(log.iter().enumerate().map(weigh).filter(|(weight, _)| weight.contains(&true)));
    chosen.sort_unstable_by(|a, b| b.cmp(a));
    chosen.truncate(MOST_LINES);
    chosen.sort_unstable_by_key(|(_, index)| *index);
    chosen.into_iter().map(|(_, index)| log[index].text.as_str()).collect()
}

/// As klog marks one, or any logger that spells its level out.
fn is_error(line: &str) -> bool {
    let is_klog =
        |word: &str| matches!(word.as_bytes(), [b'E' | b'W', b'0' | b'1', b'0'..=b'9', b'0'..=b'3', b'0'..=b'9']);
    let mut words = line.split(|it: char| !it.is_ascii_alphanumeric());
    words.any(|word| {
        is_klog(word) || ["err", "error", "fatal", "warn", "warning"].iter().any(|it| word.eq_ignore_ascii_case(it))
    })
}

/// A name may be a plain word, such as `a`, so between spaces it counts only after "node".
pub(super) fn names(line: &str, node: &str) -> bool {
    let is_in_name = |it: char| it.is_alphanumeric() || it == '-';
    line.match_indices(node).any(|(at, _)| {
        let (before, after) = (&line[..at], &line[at + node.len()..]);
        let may_be_prose = before.ends_with(' ') && after.starts_with(' ') && node.chars().all(char::is_alphabetic);
        let is_whole = !before.ends_with(is_in_name) && !after.starts_with(is_in_name);
        is_whole && (!may_be_prose || before.to_lowercase().ends_with("node "))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_and_the_nodes_outweigh_later_chatter() {
        let telling = [
            r#"I0104 10:00:00.1 7 a.go:1] "Set node PodCIDR" node="a""#,
            "released the block of node a at last",
            "E0104 10:00:00.2 7 a.go:2] cannot patch",
            r#"{"level":"error","msg":"timed out"}"#,
        ];
        let chatter = ["took a while for node ab", "I0104 10:00:01.0 7 sync.go:3] 0 errors for node a-1"].repeat(50);
        let line = |text: &&str| LogLine { micros: 0, log: "target.log".into(), text: (*text).into() };
        assert_eq!(telling_lines(&Vec::from_iter(telling.iter().chain(&chatter).map(line)), &["a"]), telling);
    }
}
