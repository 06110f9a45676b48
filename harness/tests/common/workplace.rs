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

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        serde_json::from_str(&self.read(name)).expect("JSON")
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(super::IPAMCHECK);
        command.args(line.split(' ')).current_dir(self.0.path()).env("TMPDIR", self.0.path());
        for name in ["IPAMCHECK_BACKEND", "IPAMCHECK_KUBERNETES", "IPAMCHECK_OUT", "IPAMCHECK_DEEP", "IPAMCHECK_SAMPLE"]
        {
            command.env_remove(name);
        }
        command
    }

    #[track_caller]
    pub fn run(&self, line: &str, code: i32) -> Finished {
        Finished::of(&mut self.command(line), code)
    }
}

impl Finished {
    #[track_caller]
    pub fn of(command: &mut Command, code: i32) -> Self {
        let output = command.output().expect("the command starts");
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{text}");
        Self { text }
    }

    #[track_caller]
    pub fn says(&self, parts: &[&str]) {
        for part in parts {
            assert!(self.text.contains(part), "no {part:?} in:\n{}", self.text);
        }
    }
}
