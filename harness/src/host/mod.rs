//! This machine: its processes, programs, files and keys.

pub(crate) mod binaries;
pub(crate) mod files;
pub(crate) mod history_file;
pub(crate) mod http;
pub(crate) mod logs;
pub(crate) mod machine;
pub(crate) mod pki;
pub(crate) mod process;
pub(crate) mod prompt;
pub(crate) mod proxy;
