//! Real processes, which must all be gone in the end.

use std::collections::HashSet;
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use rstest::rstest;
use tempfile::tempdir;

use super::*;

/// Prints the ID of a process of its own.
const IGNORES_SIGTERM: &str = "trap '' TERM; sleep 600 & echo $!; wait";

fn eventually<T>(goal: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(start.elapsed() < Duration::from_mins(1), "never saw that {goal}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// The first letter of what `ps` calls its state, unless it has ended.
fn state(pid: u32) -> Option<char> {
    let output = Command::new("ps").args(["-o", "stat=", "-p", &pid.to_string()]).output().unwrap();
    String::from_utf8_lossy(&output.stdout).trim().chars().next().filter(|&state| state != 'Z')
}

fn assert_ends(pid: u32) {
    eventually("the process ended", || state(pid).is_none().then_some(()));
}

fn shell(script: &str, dir: &Path) -> Child {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    Child::spawn(command, &dir.join("log")).unwrap()
}

fn printed_pid(dir: &Path) -> u32 {
    eventually("an ID was printed", || log_tail(&dir.join("log"), 1).parse().ok())
}

#[tokio::test]
async fn every_waiter_learns_the_exit_and_the_log_has_both_streams() {
    let dir = tempdir().unwrap();
    let child = shell("echo one; echo two; echo three >&2; exit 7", dir.path());
    let (first, second) = tokio::join!(child.exited(), child.exited());
    assert_eq!((first.to_string().as_str(), Some(second)), ("exit code 7", child.exit()));
    assert_eq!(log_tail(&dir.path().join("log"), 2), "two\nthree");
}

#[tokio::test]
async fn a_child_can_be_paused_resumed_and_terminated() {
    let dir = tempdir().unwrap();
    let child = shell("exec sleep 600", dir.path());
    child.pause();
    eventually("it stopped", || state(child.id()).filter(|&state| state == 'T'));
    child.resume();
    child.terminate();
    assert_eq!(child.exited().await.to_string(), "signal SIGTERM");
}

#[rstest]
#[case::in_our_group(IGNORES_SIGTERM.into())]
#[cfg_attr(target_os = "linux", case::in_a_group_of_its_own(format!("exec setsid sh -c {}", quoted(IGNORES_SIGTERM))))]
fn dropping_a_child_ends_what_it_started(#[case] script: String) {
    let dir = tempdir().unwrap();
    let child = shell(&script, dir.path());
    let grandchild = printed_pid(dir.path());
    drop(child);
    assert_ends(grandchild);
}

#[cfg(target_os = "linux")]
#[rstest]
#[case::timeout_under_a_shell("timeout 600 sh -c 'echo $$; exec sleep 600'; exit 1")]
#[case::a_session_that_outlives_its_wrapper("setsid --fork sh -c 'echo $$; exec sleep 600'")]
#[case::an_orphan_with_no_environment("env -i setsid --fork sh -c 'echo $$; exec sleep 600 >&- 2>&-'")]
#[tokio::test]
async fn signals_reach_a_wrapped_program(
    #[case] script: &str,
    #[values(Child::terminate, Child::kill)] stop: fn(&Child),
) {
    let dir = tempdir().unwrap();
    let child = shell(script, dir.path());
    let wrapped = printed_pid(dir.path());
    child.pause();
    eventually("it stopped", || state(wrapped).filter(|&state| state == 'T'));
    assert_eq!(child.exit(), None);
    child.resume();
    stop(&child);
    child.exited().await;
    assert_ends(wrapped);
}

#[tokio::test]
async fn a_child_gets_variables_that_a_shell_cannot_name() {
    let (log, mut command) = (tempfile::NamedTempFile::new().unwrap(), Command::new("printenv"));
    command.arg("log.level").env("log.level", "a b");
    Child::spawn(command, log.path()).unwrap().exited().await;
    assert_eq!(log_tail(log.path(), 9), "a b");
}

#[test]
fn a_kept_child_lives_until_its_folder_goes() {
    let dir = tempdir().unwrap();
    let child = shell(IGNORES_SIGTERM, dir.path());
    let grandchild = printed_pid(dir.path());
    child.keep(dir.path());
    drop(child);
    assert!(state(grandchild).is_some());
    drop(dir);
    assert_ends(grandchild);
}

/// Runs a second copy of itself in the part of the harness.
#[test]
fn a_killed_harness_leaves_nothing() {
    if let Some(dir) = std::env::var_os("HARNESS_TO_KILL").map(PathBuf::from) {
        let wrapper = if cfg!(target_os = "linux") { "env -i setsid --fork" } else { "exec" };
        let child = shell(&format!("{wrapper} sh -c {}", quoted(IGNORES_SIGTERM)), &dir);
        let _cleanup = Cleanup::new(r#"touch "$1/cleaned up""#, &[dir.as_os_str()]).unwrap();
        printed_pid(&dir);
        child.terminate();
        child.pause();
        kill(Pid::this(), Signal::SIGKILL).unwrap();
        unreachable!();
    }
    let dir = tempdir().unwrap();
    let mut harness = Command::new(std::env::current_exe().unwrap());
    harness.arg("a_killed_harness_leaves_nothing").env("HARNESS_TO_KILL", dir.path());
    assert_eq!(Exit::from(harness.output().unwrap().status).to_string(), "signal SIGKILL");
    assert_ends(printed_pid(dir.path()));
    eventually("the script ran", || dir.path().join("cleaned up").exists().then_some(()));
}

#[rstest]
#[case("no-such-allocator", "on PATH")]
#[case("/no/such/allocator", "correct its path")]
#[case(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "chmod +x")]
fn a_program_that_cannot_start_gets_advice(#[case] program: &str, #[case] cure: &str) {
    let error = Child::spawn(Command::new(program), &tempdir().unwrap().path().join("log")).err().unwrap().to_string();
    assert!(error.contains(program) && error.contains(cure), "{error}");
}

#[rstest]
#[case("echo oops >&2; exit 3", 60_000, "`sh -c 'echo oops >&2; exit 3'` ended with exit code 3\noops")]
#[case("sleep 600", 10, "`sh -c 'sleep 600'` did not end within 10ms")]
fn a_failed_command_is_quoted(#[case] script: &str, #[case] deadline: u64, #[case] message: &str) {
    let command = Invocation::new("sh").args(["-c", script]).deadline(Duration::from_millis(deadline));
    assert_eq!(command.read_blocking().unwrap_err().to_string(), message);
}

#[test]
fn ports_that_are_held_differ_and_can_be_bound() {
    // Enough that unguarded random choices would collide.
    let ports: Vec<_> = (0..500).map(|_| free_port().unwrap()).collect();
    assert_eq!(ports.iter().map(Port::number).collect::<HashSet<_>>().len(), ports.len());
    TcpListener::bind(ports[0].address()).unwrap();
}
