//! A controller that the test runs itself, to see its endpoints, its log and its exit code.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command};
use std::sync::Mutex;

use ipamcheck::Session;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::cluster::eventually;
use crate::common::IPAMCHECK;

pub struct Replica {
    process: Mutex<Child>,
    log: NamedTempFile,
}

impl Replica {
    /// Returns once it listens.
    pub fn start(session: &Session, flags: &str) -> Self {
        let log = NamedTempFile::new().unwrap();
        let process = Command::new(IPAMCHECK)
            .args(["clustercidr-controller", "run", "--bind-address=127.0.0.1:0", "--log-format=json", "--kubeconfig"])
            .arg(session.kubeconfig())
            .args(flags.split_whitespace())
            .stderr(log.reopen().unwrap())
            .spawn();
        let replica = Self { process: Mutex::new(process.unwrap()), log };
        eventually(|| replica.address().map(drop).ok_or_else(|| replica.log()), Ok(()));
        replica
    }

    /// The status and the body.
    pub fn get(&self, path: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(self.address().unwrap()).unwrap(), String::new());
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        stream.read_to_string(&mut reply).unwrap();
        let (head, body) = reply.split_once("\r\n\r\n").unwrap();
        (head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned())
    }

    /// The sum over all labels.
    pub fn metric(&self, name: &str) -> f64 {
        let (text, name) = (self.get("/metrics").1, format!("clustercidr_{name}"));
        let samples = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(&name));
        samples.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }

    pub fn terminate(self) -> (Option<i32>, String) {
        kill(Pid::from_raw(self.process.lock().unwrap().id().cast_signed()), Signal::SIGTERM).unwrap();
        self.wait()
    }

    /// The exit code and the log.
    pub fn wait(self) -> (Option<i32>, String) {
        let status = || self.process.lock().unwrap().try_wait().unwrap();
        eventually(|| status().map(drop).ok_or_else(|| self.log()), Ok(()));
        (status().unwrap().code(), self.log())
    }

    fn address(&self) -> Option<String> {
        self.log().lines().find_map(|line| Some(serde_json::from_str::<Value>(line).ok()?["address"].as_str()?.into()))
    }

    fn log(&self) -> String {
        fs::read_to_string(self.log.path()).unwrap()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if let Ok(process) = self.process.get_mut() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }
}
