//! Brings the connections of a node's pods to the harness, which listens only on loopback and may be outside the
//! runtime's virtual machine. They travel over the standard streams of relay.pl.
//!
//! The target's pods are told from the cluster's own components, and from each other, by a supplementary group.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::process::Stdio;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;

use super::KindCluster;
use super::real_nodes::api_service_address;
use crate::cluster::Cluster;
use crate::model::error::{Context, Error, Result};

/// High, but within what a rootless runtime maps.
pub(crate) const GROUPS: RangeInclusive<u32> = 59000..=59999;

// A frame is a tag, a number, and a payload with its length.
/// The number is the port that it listens on.
const PORT: u8 = b'P';
/// The number is a connection's. The payload of the first is its group and container, if it is the target's.
const OPEN: u8 = b'O';
const DATA: u8 = b'D';
const CLOSE: u8 = b'C';
/// The number is a group. Its pod's UID goes to the node, and the lines of its logs come back.
const LOG: u8 = b'L';
/// The number is a group. It is answered once the signal is sent, and all of the log has come.
const SIGNAL: u8 = b'S';

/// `$1` is the Service's address, `$2` the relay's port and `$3` the groups. The node's name may have an IPv6 address
/// whichever family the cluster has, and the machine may have no IPv6 at all.
const REDIRECT: &str = r#"redirect() {
        nat="$1 -w -t nat"
        if $nat -N ipamcheck 2>/dev/null; then
            $nat -I OUTPUT -p tcp -m owner --gid-owner "$groups" --suppl-groups -j ipamcheck &&
                $nat -I PREROUTING -p tcp ! -i eth0 -j ipamcheck || return
        fi
        $nat -F ipamcheck && $nat -A ipamcheck -p tcp --dport 6443 -j REDIRECT --to-ports "$port" || return
        [ -z "${2-}" ] || $nat -A ipamcheck -p tcp -d "$2" --dport 443 -j REDIRECT --to-ports "$port"
    }
    port=$2 groups=$3
    case $1 in
    *:*) redirect iptables && redirect ip6tables "$1" ;;
    *) redirect ip6tables; redirect iptables "$1" ;;
    esac"#;

/// What comes from a pod.
pub(crate) enum Arrival {
    Connection { container: String, connection: Connection },
    Log(Vec<u8>),
    Signalled,
}

/// Dropping it hangs up.
pub(crate) struct Connection {
    id: u32,
    from_pod: UnboundedReceiver<Vec<u8>>,
    to_node: ToNode,
}

#[derive(Clone)]
struct ToNode(UnboundedSender<Vec<u8>>);

type Followers = Arc<Mutex<HashMap<u32, UnboundedSender<Arrival>>>>;

/// The relay of one node. It ends when dropped, or when the harness dies.
pub(crate) struct Relay {
    to_node: ToNode,
    followers: Followers,
    _tasks: JoinSet<()>,
    _process: Child,
}

impl Relay {
    pub async fn start(cluster: &Cluster, kind: &KindCluster, node: &str) -> Result<Self> {
        let doing = format!("start the relay on the kind node {node}");
        let mut command = Command::new(kind.runtime.name());
        command.args(["exec", "--interactive", node, "perl", "-e", include_str!("relay.pl")]);
        command.args([GROUPS.start(), GROUPS.end()].map(u32::to_string)).process_group(0).kill_on_drop(true);
        let command = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut process = command.spawn().cannot(&doing)?;
        let silent = || Error::environment(format!("cannot {doing}")).help("the node image needs Debian's perl-base");
        let (mut input, output) = process.stdin.take().zip(process.stdout.take()).ok_or_else(silent)?;
        let mut output = BufReader::new(output);
        let Ok((PORT, port, _)) = read_frame(&mut output).await else { return Err(silent()) };

        let (service, groups) =
            (api_service_address(&cluster.client()).await?, format!("{}-{}", GROUPS.start(), GROUPS.end()));
        let redirected = kind.shell(node, REDIRECT).args([service.to_string(), port.to_string(), groups]).read().await;
        redirected.map_err(|error| error.help("a chart needs Linux 5.3 or later, with the module xt_owner"))?;

        let ((to_node, mut frames), followers) = (unbounded_channel::<Vec<u8>>(), Followers::default());
        let (to_node, mut tasks) = (ToNode(to_node), JoinSet::new());
        tasks.spawn(async move {
            while let Some(frame) = frames.recv().await
                && input.write_all(&frame).await.is_ok()
            {}
        });
        tasks.spawn(dispatch(output, to_node.clone(), followers.clone(), cluster.access.address));
        Ok(Self { to_node, followers, _tasks: tasks, _process: process })
    }

    /// All that comes from the pod with this group. The channel closes if the relay is lost.
    pub fn follow(&self, group: u32, uid: &str) -> UnboundedReceiver<Arrival> {
        let (sender, arrivals) = unbounded_channel();
        if self.to_node.send(LOG, group, uid.as_bytes()) {
            lock(&self.followers).insert(group, sender);
        }
        arrivals
    }

    /// Signals every process of a pod. After `KILL`, the answer comes once they have ended.
    pub fn signal(&self, group: u32, signal: &str) {
        self.to_node.send(SIGNAL, group, signal.as_bytes());
    }
}

/// Other pods, such as a chart's hooks, go straight to the API server.
async fn dispatch(mut output: impl AsyncRead + Unpin, to_node: ToNode, followers: Followers, api_server: SocketAddr) {
    let mut connections = HashMap::new();
    let deliver = |group: u32, arrival| drop(lock(&followers).get(&group).map(|it| it.send(arrival)));
    while let Ok((tag, id, payload)) = read_frame(&mut output).await {
        match tag {
            OPEN => {
                let ((sender, from_pod), caller) = (unbounded_channel(), String::from_utf8_lossy(&payload));
                connections.insert(id, sender);
                let connection = Connection { id, from_pod, to_node: to_node.clone() };
                let (group, container) = caller.split_once(' ').unwrap_or((&caller, ""));
                match group.parse() {
                    Ok(group) => deliver(group, Arrival::Connection { container: container.into(), connection }),
                    Err(_) => drop(tokio::spawn(connection.pass_to(api_server))),
                }
            }
            DATA => drop(connections.get(&id).map(|it| it.send(payload))),
            CLOSE => drop(connections.remove(&id)),
            LOG => deliver(id, Arrival::Log(payload)),
            _ => deliver(id, Arrival::Signalled),
        }
    }
    lock(&followers).clear();
}

fn lock(followers: &Followers) -> MutexGuard<'_, HashMap<u32, UnboundedSender<Arrival>>> {
    followers.lock().unwrap_or_else(PoisonError::into_inner)
}

async fn read_frame(output: &mut (impl AsyncRead + Unpin)) -> std::io::Result<(u8, u32, Vec<u8>)> {
    let (tag, id, length) = (output.read_u8().await?, output.read_u32().await?, output.read_u32().await?);
    let mut payload = Vec::new();
    output.take(length.into()).read_to_end(&mut payload).await?;
    Ok((tag, id, payload))
}

impl ToNode {
    fn send(&self, tag: u8, id: u32, payload: &[u8]) -> bool {
        self.0.send([&[tag][..], &id.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload].concat()).is_ok()
    }
}

impl Connection {
    /// Joins it to a server, until either hangs up.
    pub async fn pass_to(mut self, server: SocketAddr) -> std::io::Result<()> {
        let mut stream = TcpStream::connect(server).await?;
        stream.set_nodelay(true)?;
        let (mut reader, mut writer) = stream.split();
        let up = async {
            while let Some(bytes) = self.from_pod.recv().await {
                writer.write_all(&bytes).await?;
            }
            Ok(())
        };
        let down = async {
            let mut bytes = Vec::with_capacity(1 << 16);
            while reader.read_buf(&mut bytes).await? > 0 {
                self.to_node.send(DATA, self.id, &bytes);
                bytes.clear();
            }
            Ok(())
        };
        tokio::select! {
            ended = up => ended,
            ended = down => ended,
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.to_node.send(CLOSE, self.id, &[]);
    }
}
