//! `run --debug` and the pauses, with the test in the place of the user.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStderr, Command, Stdio};

use rstest::rstest;

use crate::common::workplace::{Workplace, place};

struct Terminal {
    run: Child,
    lines: Lines<BufReader<ChildStderr>>,
}

/// A process of the user's.
struct Started(Child);

impl Terminal {
    fn open(place: &Workplace, line: &str) -> Self {
        let mut run = place.command(line).stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { lines: BufReader::new(run.stderr.take().unwrap()).lines(), run }
    }

    /// What follows `words` in the next line that has them.
    #[track_caller]
    fn after(&mut self, words: &str) -> String {
        self.lines.find_map(|line| Some(line.unwrap().split_once(words)?.1.to_owned())).expect(words)
    }

    fn start_target(&mut self, change: impl Fn(&str) -> String) -> Started {
        let command = format!("exec env {}", change(&self.after("command:")));
        Started(Command::new("sh").args(["-c", &command]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    }

    fn press_enter(&mut self) {
        self.run.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[rstest]
fn the_user_starts_and_stops_the_target_at_leisure(place: Workplace) {
    place.run("init", 0);
    // Any deadline that still held would have passed.
    place.write("target.yaml", &(place.read("target.yaml") + "startup: 1ms\npatience: 1ms\n"));
    let mut terminal =
        Terminal::open(&place, "run --target target.yaml --scenario killed-target --debug --pause-at killTarget");
    let first = terminal.start_target(str::to_owned);
    terminal.after("is paused before step 3");
    terminal.press_enter();
    assert!(terminal.after("Stop the target now").contains(&first.0.id().to_string()));
    drop(first);
    let mut second = terminal.start_target(str::to_owned);
    assert_eq!(terminal.run.wait().unwrap().code(), Some(0));
    assert_eq!(second.0.try_wait().unwrap(), None, "it is the user's to stop");
    assert!(!place.path("ipamcheck-debug/debug").is_symlink());
    assert!(place.path("ipamcheck-debug/report.json").exists() && !place.path("ipamcheck-out").exists());
}

#[rstest]
fn a_failure_pauses_with_the_cluster_up(place: Workplace) {
    let mut terminal = Terminal::open(&place, "run --target kube-controller-manager --scenario new-node/ipv4 --debug");
    let _target = terminal.start_target(|command| command.replace("10.60.", "10.61."));
    terminal.after("is paused at a failure of INV-02");
    let kubeconfig = terminal.after("--kubeconfig ").replace(" get nodes", "");
    place.run(&format!("audit --kubeconfig {kubeconfig}"), 0).says(&["1 node"]);
    terminal.press_enter();
    assert_eq!(terminal.run.wait().unwrap().code(), Some(1));
}

#[rstest]
#[case("--debug --scenario new-node", "--debug runs one scenario, but 2 are selected")]
#[case("--pause-at fill --scenario new-node", "1  addNodes")]
fn a_wish_that_cannot_be_met_is_refused_at_once(place: Workplace, #[case] flags: &str, #[case] said: &str) {
    place.run(&format!("run {flags}"), 2).says(&[said]);
}
