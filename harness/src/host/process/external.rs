//! Processes that the harness did not start. Linux only.

/// The process that has a connection to this port of the machine.
#[cfg(target_os = "linux")]
pub(crate) fn client_of(port: u16) -> Option<u32> {
    use procfs::process::{FDTarget, Process, all_processes};

    let connections = procfs::net::tcp().into_iter().chain(procfs::net::tcp6()).flatten();
    let socket = connections.filter(|it| it.remote_address.port() == port).map(|it| it.inode).find(|&it| it != 0)?;
    let holds_it = |it: &Process| {
        it.fd()
            .into_iter()
            .flatten()
            .flatten()
            .any(|fd| matches!(fd.target, FDTarget::Socket(inode) if inode == socket))
    };
    all_processes().ok()?.flatten().find(holds_it).map(|process| process.pid.cast_unsigned())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn client_of(_port: u16) -> Option<u32> {
    None
}
