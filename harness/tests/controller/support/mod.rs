//! What the tests are built from. It uses the `ipamcheck` command to find programs, and nothing else of the harness.

mod admission;
mod api;
mod cluster;
mod control_plane;
mod process;
mod relay;
mod replica;
mod reuse;

use std::fmt::Debug;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

pub use self::admission::REFUSAL;
pub use self::api::Api;
pub use self::cluster::{CRD, Cluster, FINALIZER, LEASE, LEASES, NODES, POOLS, RESERVED, selecting};
pub use self::process::{Process, fetched};
pub use self::relay::{Call, Relay};
pub use self::replica::{Replica, controller};
pub use self::reuse::Borrowed;

/// Far more than anything takes on a loaded machine. No test that passes waits it out.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// No outage costs this lease, and no test outwaits it.
pub const ENDLESS: &str = "--leader-elect-lease-duration=1h --leader-elect-renew-deadline=30m";

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Reads until it gets `wanted`, and fails with what it read last.
#[track_caller]
pub fn eventually<T: PartialEq<W> + Debug, W: Debug>(read: impl Fn() -> T, wanted: W) {
    let mut last = None;
    let arrived = poll(PATIENCE, || *last.insert(read()) == wanted);
    assert!(arrived, "after {PATIENCE:?} it is {:?}, not {wanted:?}", last.unwrap());
}

/// Waits until `condition` holds. `goal` says what that means.
#[track_caller]
pub fn until(goal: &str, condition: impl FnMut() -> bool) {
    assert!(poll(PATIENCE, condition), "never saw that {goal}");
}

/// Whether `condition` came to hold in time. It is asked less and less often, as many tests wait at once.
pub fn poll(patience: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience {
            return false;
        }
        std::thread::sleep((start.elapsed() / 5).clamp(Duration::from_millis(20), Duration::from_secs(1)));
    }
    true
}

/// The tests of a module, named after their functions.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {
        pub fn trials() -> Vec<libtest_mimic::Trial> {
            let topic = module_path!().rsplit("::").next().unwrap();
            vec![$(libtest_mimic::Trial::test(format!("{topic}::{}", stringify!($test)), || {
                $test();
                Ok(())
            })),*]
        }
    };
}
pub(crate) use trials;
