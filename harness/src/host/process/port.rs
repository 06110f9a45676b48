//! Loopback ports for programs that must be told their port before they start.

use std::net::{Ipv4Addr, SocketAddr, UdpSocket};
use std::ops::RangeInclusive;

use tokio::net::TcpSocket;

use crate::model::error::{Error, Result};

/// Above Kubernetes' own ports; below node ports and the usual ephemeral ports.
const CANDIDATES: RangeInclusive<u16> = 11_000..=29_999;

/// A TCP port that no other harness on this machine will choose while this value lives.
pub(crate) struct Port {
    number: u16,
    /// The UDP port of the same number is the lock: it needs no file, spans users, and ends with its process.
    _lock: UdpSocket,
}

impl Port {
    pub fn number(&self) -> u16 {
        self.number
    }

    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.number).into()
    }

    fn claim(number: u16) -> Option<Self> {
        let port = Self { number, _lock: UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()? };
        // The probe never listens, so a copy of it in a half-started child blocks no one.
        let probe = TcpSocket::new_v4().ok()?;
        probe.set_reuseaddr(true).ok()?;
        probe.bind(port.address()).ok()?;
        Some(port)
    }
}

/// Chooses a port that is free, and that the kernel will not hand to an outgoing connection in the meantime.
pub(crate) fn free_port() -> Result<Port> {
    let ephemeral = ephemeral_ports();
    let draw = || std::iter::repeat_with(|| rand::random_range(CANDIDATES)).take(1000);
    let safe = draw().filter(|number| !ephemeral.as_ref().is_some_and(|range| range.contains(number)));
    // Some machines make every port ephemeral.
    safe.chain(draw()).find_map(Port::claim).ok_or_else(|| {
        Error::environment(format!("no port from {} to {} is free on 127.0.0.1", CANDIDATES.start(), CANDIDATES.end()))
            .help("check that the loopback interface is up, and stop what `ipamcheck doctor` lists as left over")
    })
}

fn ephemeral_ports() -> Option<RangeInclusive<u16>> {
    let text = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let mut bounds = text.split_whitespace().map(str::parse);
    Some(bounds.next()?.ok()?..=bounds.next()?.ok()?)
}
