//! Faults that the error of any write can set off.

use std::sync::Once;
use std::thread;
use std::time::Duration;

use crate::api;
use crate::switches::Fault;

/// The reason that kube makes up when the body of an error is not a Status.
const UNPARSABLE: &str = "Failed to parse error data";

pub fn react(kind: &str, error: &kube::Error) {
    Fault::CrashesOnPlainText.crash_if(matches!(error, kube::Error::Api(status) if status.reason == UNPARSABLE));
    if kind == "Node" && api::status(error) == Some(404) {
        if Fault::SpinsOnDeletedNode.is_on() {
            repeat_for_ever(std::hint::spin_loop);
        } else if Fault::FloodsItsLog.is_on() {
            repeat_for_ever(|| {
                eprintln!("cannot find a node");
                // With the timer's slack, this makes about 2,000 lines a second.
                thread::sleep(Duration::from_micros(430));
            });
        }
    }
}

fn repeat_for_ever(step: fn()) {
    static STARTED: Once = Once::new();
    STARTED.call_once(|| {
        thread::spawn(move || {
            loop {
                step();
            }
        });
    });
}
