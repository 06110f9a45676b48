//! The library's front door.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::runtime::Runtime;

use crate::checker::Outcome;
use crate::cluster::{Backend, ClusterSpec, KindOptions, Sharing};
use crate::library::session::Session;
use crate::model::error::{Error, Result};
use crate::model::history::Direction;
use crate::report::defused;
use crate::runner::RunConfig;
use crate::spec::known_failures::KnownFailures;
use crate::spec::scenario::Scenario;
use crate::spec::target::Target;
use crate::sweep;

/// Runs scenarios against one target.
///
/// Its methods block, and may be called from plain and `async` tests alike. Clusters are started as they are needed,
/// shared by all the tests of a process, and stopped when it ends.
#[derive(Clone)]
pub struct Harness {
    pub(crate) config: Arc<RunConfig>,
    pub(crate) strict: bool,
    pub(crate) fails_on_mended: bool,
}

/// The settings of a [`Harness`].
///
/// What is not set here is read from `IPAMCHECK_BACKEND`, `IPAMCHECK_KUBERNETES` and `IPAMCHECK_OUT`. `IPAMCHECK_DEEP=true`
/// makes sweeps deep, and `IPAMCHECK_SAMPLE` is [`sample`](Self::sample). kind also obeys `IPAMCHECK_KIND_CONFIG` and `IPAMCHECK_NODE_IMAGE`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    target: String,
    settings: BTreeMap<String, String>,
    backend: Option<Backend>,
    kubernetes: Option<String>,
    out: Option<PathBuf>,
    patience: Option<Duration>,
    strict: bool,
    sample: Option<usize>,
    known_failures: Option<PathBuf>,
    fails_on_mended: bool,
    other_build: Option<(Box<Builder>, Direction)>,
}

impl Harness {
    /// Starts from the name of a built-in target, or the path of a target file.
    pub fn builder(target: impl AsRef<OsStr>) -> Builder {
        let target = target.as_ref().to_string_lossy().into_owned();
        Builder {
            target,
            settings: BTreeMap::new(),
            backend: None,
            kubernetes: None,
            out: None,
            patience: None,
            strict: false,
            sample: None,
            known_failures: None,
            fails_on_mended: false,
            other_build: None,
        }
    }

    /// The built-in scenarios of the profiles that the target claims. Some may be unsupported.
    pub fn claimed(&self) -> impl Iterator<Item = &'static Scenario> + '_ {
        let claims = &self.config.target.file.profiles;
        Scenario::suite().iter().filter(|scenario| claims.iter().any(|claim| scenario.profile() == Some(claim)))
    }

    /// Runs one scenario, or sweeps it if it has a `sweep` step. A target that fails is an [`Outcome`]; an error means that
    /// nothing could be judged.
    pub fn run(&self, scenario: &Scenario) -> Result<Outcome> {
        block_on(|| sweep::run(&self.config, scenario, |_| {}))
    }

    /// Hands out a cluster on which the invariants are being checked, for a test that is written in Rust.
    ///
    /// It has no pools, and the target is down. `name` names its folder of logs.
    pub fn session(&self, name: &str) -> Result<Session> {
        Session::open(self, name)
    }
}

impl Builder {
    /// Sets a variable of the target file, as `--set` does.
    pub fn set(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.settings.insert(name.into(), value.as_ref().to_string_lossy().into_owned());
        self
    }

    /// What clusters are made of. Default: [`Backend::Local`].
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = Some(backend);
        self
    }

    /// The Kubernetes version, such as `1.34`.
    pub fn kubernetes(mut self, version: &str) -> Self {
        self.kubernetes = Some(version.into());
        self
    }

    /// Where histories and logs go. Default: `ipamcheck-out/TARGET` in cargo's target folder.
    pub fn out(mut self, folder: impl Into<PathBuf>) -> Self {
        self.out = Some(folder.into());
        self
    }

    /// How long an expectation waits, in place of the target's own `patience`.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = Some(patience);
        self
    }

    /// Makes [`Harness::test_main`] fail on any extended scenario, and not only on one with an overlap.
    pub fn strict(mut self) -> Self {
        self.strict = true;
        self
    }

    /// Sweeps only this many cases of each story, as `--sample` does.
    pub fn sample(mut self, cases: usize) -> Self {
        self.sample = Some(cases);
        self
    }

    /// A file of known failures. They fail no test of [`Harness::test_main`] or [`Harness::assert_passes`].
    pub fn known_failures(mut self, file: impl Into<PathBuf>) -> Self {
        self.known_failures = Some(file.into());
        self
    }

    /// Makes a scenario fail its test if it passes though it is listed as a known failure.
    pub fn fail_on_mended(mut self) -> Self {
        self.fails_on_mended = true;
        self
    }

    /// Lets the target of `old`, with its variables, start each scenario, as `--upgrade-from` does.
    pub fn upgrade_from(mut self, old: Self) -> Self {
        self.other_build = Some((old.into(), Direction::Upgrade));
        self
    }

    /// Lets the target of `old`, with its variables, take over in each scenario, as `--downgrade-to` does.
    pub fn downgrade_to(mut self, old: Self) -> Self {
        self.other_build = Some((old.into(), Direction::Downgrade));
        self
    }

    /// Reads and checks the target file. It starts nothing.
    pub fn build(self) -> Result<Harness> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let target = Target::load(&self.target, &self.settings)?;
        target.check_program()?;
        let backend = match self.backend {
            Some(backend) => backend,
            None => variable("IPAMCHECK_BACKEND").map_or(Ok(Backend::default()), |name| name.parse())?,
        };
        let kubernetes =
            self.kubernetes.or(target.file.kubernetes.clone()).or_else(|| variable("IPAMCHECK_KUBERNETES"));
        let kind = KindOptions {
            config: variable("IPAMCHECK_KIND_CONFIG").map(PathBuf::from),
            node_image: variable("IPAMCHECK_NODE_IMAGE"),
            ..KindOptions::default()
        };
        let mut spec =
            ClusterSpec { backend, kubernetes: kubernetes.unwrap_or_default(), kind, ..ClusterSpec::default() };
        spec.kind.sharing = Sharing::under_nextest(&target.footprint()).filter(|_| !spec.abilities().is_light);
        let root = || variable("IPAMCHECK_OUT").map_or_else(beside_test_binary, PathBuf::from);
        let out = self.out.unwrap_or_else(|| root().join(target.name()));
        let mut config = RunConfig::new(target, spec, out, Arc::new(|line| eprintln!("{}", defused(line))))?;
        config.known_failures = KnownFailures::load(self.known_failures.as_deref())?;
        config.is_deep = variable("IPAMCHECK_DEEP").map_or(Ok(false), |value| {
            let help = "set it to `true` or `false`";
            value.parse().map_err(|_| Error::usage(format!("IPAMCHECK_DEEP is {value:?}")).help(help))
        })?;
        let sample = variable("IPAMCHECK_SAMPLE").map(|value| {
            let wrong = || Error::usage(format!("IPAMCHECK_SAMPLE is {value:?}")).help("set it to a number from 1");
            value.parse::<NonZeroUsize>().map(usize::from).map_err(|_| wrong())
        });
        config.sample = self.sample.or(sample.transpose()?);
        config.patience = self.patience.unwrap_or(config.patience);
        let fails_on_mended = self.fails_on_mended && self.other_build.is_none();
        if let Some((other, direction)) = self.other_build {
            config.set_other_build(Target::load(&other.target, &other.settings)?, direction)?;
        }
        Ok(Harness { config: Arc::new(config), strict: self.strict, fails_on_mended })
    }
}

/// Test binaries are in `target/PROFILE/deps`, or `examples` beside that.
fn beside_test_binary() -> PathBuf {
    let binary = std::env::current_exe().unwrap_or_default();
    let is_cargos = |folder: &&Path| folder.ends_with("deps") || folder.ends_with("examples");
    let target_folder = binary.parent().filter(is_cargos).and_then(|it| it.ancestors().nth(2));
    target_folder.map(PathBuf::from).unwrap_or_default().join("ipamcheck-out")
}

/// Clusters outlive tests, so their clients and watches need a runtime that does too.
static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("the system can start threads"));

/// In a debug build, the futures of an exploration nest deeper than the stack of an ordinary thread allows.
const STACK_BYTES: usize = 64 << 20;

/// Runs a future on the harness's runtime. It takes a thread of its own, since the caller's may belong to another.
pub(crate) fn block_on<F: Future<Output: Send>>(make: impl FnOnce() -> F + Send) -> F::Output {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
    let result = std::thread::scope(|scope| {
        let running = thread.spawn_scoped(scope, || RUNTIME.block_on(Box::pin(make())));
        running.expect("the system can start threads").join()
    });
    result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
