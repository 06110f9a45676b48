//! Logs: when each line came, and how much of them is kept.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;

use super::files::write_atomically;
use crate::model::error::Result;

pub(crate) const TIMES_FILE: &str = "log-times.json";

/// The bytes of a log's head and tail that go into a report, and those that stay on disk while it grows.
const STORED: (u64, u64) = (1 << 20, 4 << 20);
const LIVE: (u64, u64) = (8 << 20, 8 << 20);
const TICK: Duration = Duration::from_millis(20);

/// The length of a log each time that it had grown, and the microsecond.
type LengthsOverTime = Vec<(u64, u64)>;

/// Watches logs grow, and caps them. The programs write straight to their files, so the harness can never hold them up.
pub(crate) struct LogClock {
    began: Instant,
    logs: Arc<Mutex<BTreeMap<PathBuf, LengthsOverTime>>>,
    _ticking: AbortOnDropHandle<()>,
}

/// The head and the tail of a log.
pub(crate) struct KeptLog {
    pub text: String,
    /// The index of each line that came later than the one before, and its microsecond.
    pub times: Vec<(usize, u64)>,
}

impl KeptLog {
    /// One log in order of time, with each line after the prefix of its source.
    pub fn interleave(logs: &[(String, Self)]) -> Self {
        let lines = logs.iter().flat_map(|(prefix, log)| {
            log.text.lines().enumerate().map(move |(index, line)| (time_of(&log.times, index), prefix, line))
        });
        let (mut lines, mut whole) = (Vec::from_iter(lines), Self { text: String::new(), times: Vec::new() });
        lines.sort_by_key(|(time, ..)| *time);
        for (index, (time, prefix, line)) in lines.into_iter().enumerate() {
            whole.note_time(index, time);
            whole.text.extend([prefix, line, "\n"]);
        }
        whole
    }

    fn note_time(&mut self, line: usize, time: u64) {
        if self.times.last().is_none_or(|last| last.1 != time) {
            self.times.push((line, time));
        }
    }
}

fn time_of(times: &[(usize, u64)], line: usize) -> u64 {
    times[..times.partition_point(|(first, _)| *first <= line)].last().map_or(0, |it| it.1)
}

impl LogClock {
    /// Follows the `*.log` files of `folder`, with times that count from `began`.
    pub fn start(folder: &Path, began: Instant) -> Self {
        let logs = Arc::<Mutex<BTreeMap<PathBuf, LengthsOverTime>>>::default();
        let (folder, seen) = (folder.to_owned(), logs.clone());
        let ticking = tokio::spawn(async move {
            loop {
                for (path, length) in cap_logs(&folder) {
                    let mut seen = seen.lock().unwrap_or_else(PoisonError::into_inner);
                    let growth = seen.entry(path).or_default();
                    if growth.last().map_or(0, |last| last.0) < length {
                        growth.push((length, began.elapsed().as_micros() as u64));
                    }
                }
                tokio::time::sleep(TICK).await;
            }
        });
        Self { began, logs, _ticking: AbortOnDropHandle::new(ticking) }
    }

    /// Reads what is kept of a log, cut between lines. It shares its room with others, if `sharers` is over 1.
    pub fn keep(&self, log: &Path, sharers: usize) -> io::Result<KeptLog> {
        let growth = self.logs.lock().unwrap_or_else(PoisonError::into_inner).get(log).cloned().unwrap_or_default();
        let now = self.began.elapsed().as_micros() as u64;
        let parts = head_and_tail(log, (STORED.0 / sharers as u64, STORED.1 / sharers as u64))?;
        let (mut kept, mut lines) = (KeptLog { text: text_of(&parts), times: Vec::new() }, 0);
        for (mut offset, bytes) in parts {
            for line in bytes.split_inclusive(|&byte| byte == b'\n') {
                let time = growth.get(growth.partition_point(|(length, _)| *length <= offset)).map_or(now, |it| it.1);
                kept.note_time(lines, time);
                (offset, lines) = (offset + line.len() as u64, lines + 1);
            }
            // The note between the parts.
            lines += 1;
        }
        Ok(kept)
    }
}

/// Caps the `*.log` files of `folder` until the result is dropped.
pub(crate) fn keep_capped(folder: &Path) -> mpsc::Sender<()> {
    let (folder, (guard, dropped)) = (folder.to_owned(), mpsc::channel());
    std::thread::spawn(move || {
        while dropped.recv_timeout(Duration::from_millis(250)) == Err(mpsc::RecvTimeoutError::Timeout) {
            cap_logs(&folder);
        }
    });
    guard
}

/// On Linux, frees the disk space of each log's middle. A hole moves no offset, and so disturbs no writer or reader.
fn cap_logs(folder: &Path) -> Vec<(PathBuf, u64)> {
    let paths = std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let logs = paths.filter(|path| path.extension().is_some_and(|ending| ending == "log"));
    let lengths = Vec::from_iter(logs.filter_map(|log| log.metadata().ok().map(|it| (log, it.len()))));
    #[cfg(target_os = "linux")]
    for (log, length) in lengths.iter().filter(|(_, length)| *length > LIVE.0 + LIVE.1) {
        use nix::fcntl::{FallocateFlags as Flags, fallocate};
        let (hole, size) = (Flags::FALLOC_FL_PUNCH_HOLE | Flags::FALLOC_FL_KEEP_SIZE, length - LIVE.0 - LIVE.1);
        let _ = File::options().write(true).open(log).map(|file| fallocate(file, hole, LIVE.0 as _, size as _));
    }
    lengths
}

/// All that is left of a log that may be growing, or nothing if it cannot be read.
pub(crate) fn read(log: &Path) -> String {
    text_of(&head_and_tail(log, LIVE).unwrap_or_default())
}

fn text_of(parts: &[(u64, Vec<u8>)]) -> String {
    let gap = parts.get(1).map_or(0, |(offset, _)| offset - parts[0].1.len() as u64);
    let texts = Vec::from_iter(parts.iter().map(|(_, bytes)| String::from_utf8_lossy(bytes)));
    texts.join(&format!("[ipamcheck left out {gap} bytes here]\n"))
}

/// Each part, with its offset. No word is cut, as half of a credential would not be recognised.
fn head_and_tail(log: &Path, (head, tail): (u64, u64)) -> io::Result<Vec<(u64, Vec<u8>)>> {
    let mut file = File::open(log)?;
    let length = file.metadata()?.len();
    let mut read = |from: u64, count: u64| {
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(from)).and_then(|_| (&file).take(count).read_to_end(&mut bytes)).map(|_| bytes)
    };
    if length <= head + tail {
        return Ok(vec![(0, read(0, length)?)]);
    }
    let (mut head, mut tail) = (read(0, head)?, read(length - tail, tail)?);
    head.truncate(head.iter().rposition(|&byte| byte == b'\n').map_or(0, |end| end + 1));
    let first_break = tail.iter().position(|&byte| byte == b'\n');
    tail.drain(..first_break.map_or(tail.len(), |end| end + 1));
    Ok(vec![(0, head), (length - tail.len() as u64, tail)])
}

/// What [`TIMES_FILE`] holds.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct LogTimes {
    api_version: String,
    kind: String,
    /// [`KeptLog::times`], by the name of the log.
    pub logs: BTreeMap<String, Vec<(usize, u64)>>,
}

/// A line of a stored log.
pub(crate) struct LogLine {
    pub micros: u64,
    pub log: String,
    pub text: String,
}

impl LogTimes {
    pub fn new() -> Self {
        Self { api_version: crate::spec::yaml::API_VERSION.into(), kind: "LogTimes".into(), logs: BTreeMap::new() }
    }

    pub fn write(&self, folder: &Path) -> Result<()> {
        write_atomically(&folder.join(TIMES_FILE), |file| Ok(serde_json::to_writer(file, self)?))
    }

    /// The lines of all the logs in a scenario's folder, in order of time. The first release stored no times.
    pub fn lines(folder: &Path) -> Vec<LogLine> {
        let stored =
            std::fs::read(folder.join(TIMES_FILE)).ok().and_then(|it| serde_json::from_slice::<Self>(&it).ok());
        let mut lines = Vec::new();
        for (log, times) in stored.into_iter().flat_map(|it| it.logs) {
            // A folder may come from anywhere, and must not lead to other files of this machine.
            let path = folder.join(Path::new(&log).file_name().unwrap_or_default());
            let is_plain = path.symlink_metadata().is_ok_and(|it| it.is_file());
            let text = is_plain.then(|| std::fs::read_to_string(path).ok()).flatten().unwrap_or_default();
            for (index, text) in text.lines().enumerate() {
                lines.push(LogLine { micros: time_of(&times, index), log: log.clone(), text: text.into() });
            }
        }
        lines.sort_by_key(|line| line.micros);
        lines
    }
}

/// The end of a log, after the start of the first crash in it, which a stack trace would push out of sight.
pub(crate) fn excerpt(log: &str) -> String {
    const CRASH_LINES: usize = 6;
    const TAIL_LINES: usize = 12;
    let lines: Vec<_> = log.trim_end().lines().collect();
    let end = lines.len().saturating_sub(TAIL_LINES);
    let shown = match lines[..end].iter().position(|line| begins_crash(line)) {
        Some(crash) if crash + CRASH_LINES < end => {
            [&lines[crash..crash + CRASH_LINES], &["[...]"], &lines[end..]].concat()
        }
        crash => lines[crash.unwrap_or(end)..].to_vec(),
    };
    shown.iter().map(|line| console::truncate_str(line, 2000, "...")).collect::<Vec<_>>().join("\n")
}

/// As the runtimes of Go, Rust, Python and Java put it, and the `Fatal` of klog and of etcd.
pub(crate) fn begins_crash(line: &str) -> bool {
    // An agent's line starts with its node.
    let line = line.strip_prefix("node ").and_then(|it| it.split_once(": ")).map_or(line, |(_, rest)| rest);
    let openings =
        ["panic: ", "fatal error: ", "SIGSEGV: ", "SIGABRT: ", "Traceback (most recent", "Exception in thread "];
    let is_fatal =
        matches!(line.as_bytes(), [b'F', b'0' | b'1', _, _, _, b' ', ..]) || line.starts_with(r#"{"level":"fatal""#);
    openings.iter().any(|it| line.starts_with(it))
        || is_fatal
        || (line.starts_with("thread '") && line.contains(" panicked at "))
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use rstest::rstest;

    use super::*;

    #[tokio::test]
    async fn a_huge_log_keeps_whole_lines_of_its_head_and_its_tail() {
        let folder = tempfile::tempdir().unwrap();
        let (path, clock) = (folder.path().join("target.log"), LogClock::start(folder.path(), Instant::now()));
        let mut file = File::create(&path).unwrap();
        file.write_all(b"first\n").unwrap();
        while clock.logs.lock().unwrap().get(&path).is_none_or(Vec::is_empty) {
            tokio::time::sleep(TICK).await;
        }
        file.seek(SeekFrom::Start(8 << 30)).and_then(|_| file.write_all(b"\nlast\n")).unwrap();
        let kept = clock.keep(&path, 1).unwrap();
        assert_eq!(kept.text, format!("first\n[ipamcheck left out {} bytes here]\nlast\n", (8_u64 << 30) - 5));
        assert!(matches!(kept.times[..], [(0, early), (2, late)] if early < late), "{:?}", kept.times);
    }

    #[cfg(target_os = "linux")]
    #[test]
    fn a_growing_log_gives_back_the_space_of_its_middle() {
        use std::os::unix::fs::MetadataExt;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("etcd.log");
        let mut file = File::options().create(true).append(true).open(&path).unwrap();
        write!(file, "first\n{}", format!("{:1023}\n", "chatter").repeat(40 << 10)).unwrap();
        cap_logs(folder.path());
        file.write_all(b"last\n").unwrap();
        assert!(file.metadata().unwrap().blocks() * 512 < 20 << 20);
        let text = read(&path);
        assert!(text.starts_with("first\n") && text.ends_with(" \nlast\n") && !text.contains('\0'));
    }

    #[rstest]
    fn a_crash_shows_its_first_line_however_long_its_trace(
        #[values("panic: nil map", "thread 'main' (7) panicked at a.rs:1:1:", "F0102 10:00:00.0 1 a.go:1] no")]
        crash: &str,
        #[values(0, 11, 12, 17, 18, 500)] trace: usize,
    ) {
        let shown = excerpt(&format!("{}{crash}\n{}", "before\n".repeat(30), "\tframe\n".repeat(trace)));
        assert!(shown.contains(crash) && shown.lines().count() < 20, "{shown}");
    }
}
