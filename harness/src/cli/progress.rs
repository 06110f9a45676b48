//! Live progress on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{say, tell};
use crate::host::binaries::Notify;
use crate::report::printable;

/// Its bars go to standard error, and only if that is a terminal. They clear themselves when it is dropped.
pub(super) struct Progress {
    bars: MultiProgress,
    total: ProgressBar,
    running: Mutex<HashMap<String, ProgressBar>>,
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar())
}

impl Progress {
    /// `total` is how many things will finish, if that is known.
    pub fn new(total: Option<usize>) -> Self {
        let bars = MultiProgress::new();
        let total = match total {
            Some(total) => ProgressBar::new(total as u64).with_style(style("{bar:24} {pos}/{len}  {elapsed}")),
            None => ProgressBar::new_spinner().with_style(style("{spinner} {pos} done  {elapsed}")),
        };
        let total = bars.add(total);
        if !bars.is_hidden() {
            total.enable_steady_tick(Duration::from_millis(250));
        }
        Self { bars, total, running: Mutex::default() }
    }

    /// Hides the bars, so that prompts are readable.
    pub fn hide(&self) {
        self.bars.set_draw_target(indicatif::ProgressDrawTarget::hidden());
    }

    /// A callback for notices, such as what is being downloaded.
    pub fn notify(&self) -> Notify {
        let bars = self.bars.clone();
        Arc::new(move |line| bars.suspend(|| tell(line)))
    }

    pub fn working(&self, name: &str, doing: &str) {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let new_bar = || {
            let bar = ProgressBar::new_spinner().with_style(style("  {prefix:.bold}  {wide_msg:.dim}"));
            self.bars.add(bar.with_prefix(name.to_owned()))
        };
        running.entry(name.into()).or_insert_with(new_bar).set_message(printable(doing));
    }

    /// Counts `name` as done, and prints its line if it has one.
    pub fn finished(&self, name: &str, line: Option<&str>) {
        if let Some(bar) = self.running.lock().unwrap_or_else(PoisonError::into_inner).remove(name) {
            bar.finish_and_clear();
            self.bars.remove(&bar);
        }
        self.total.inc(1);
        if let Some(line) = line {
            self.bars.suspend(|| say(line));
        }
    }
}
