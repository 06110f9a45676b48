//! Running the command as a user does.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use rstest::fixture;
use tempfile::TempDir;

/// A folder to work in. Clusters keep their files in it too, so each process of a run works in or under it.
pub struct Workplace(pub TempDir);

pub struct Finished {
    pub text: String,
}

#[fixture]
pub fn place() -> Workplace {
    Workplace(tempfile::tempdir().expect("a folder"))
}

impl Workplace {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).expect("a file");
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(super::IPAMCHECK);
        command.args(line.split(' ')).current_dir(self.0.path()).env("TMPDIR", self.0.path());
        for name in ["IPAMCHECK_BACKEND", "IPAMCHECK_KUBERNETES", "IPAMCHECK_OUT"] {
            command.env_remove(name);
        }
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> Finished {
        let output = self.command(line).output().expect("the command starts");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{text}");
        Finished { text }
    }
}

impl Finished {
    #[track_caller]
    pub fn says(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.text.contains(part), "no {part:?} in:\n{}", self.text);
        }
    }
}
