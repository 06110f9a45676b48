//! The requests and events of a story's run, as places to put a fault.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;
use std::time::Duration;

use super::story::{Beat, Story};
use crate::model::history::{Event, History, Micros, Record, Verb};
use crate::model::world::{Node, World};

/// Later requests of a kind are mostly retries, whose number is a matter of timing.
const MOST_ALIKE: usize = 2;
/// A case waits for its point for this long, or for a multiple of it.
const USUAL_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Point {
    /// The index of the story's beat that it comes in.
    pub beat: usize,
    /// An event has none, nor has a write that is known only by the block that it gives.
    pub verb: Option<Verb>,
    pub resource: String,
    /// Only a name that the story gave, since others may be random.
    pub object: Option<String>,
    /// How many like it come earlier in the beat.
    pub earlier: usize,
    /// Whether it is the write that serves `node`.
    pub gives_block: bool,
    pub is_of_agent: bool,
    pub cast: Cast,
    pub has_lease: bool,
    /// The node that the beat is about.
    pub node: Option<String>,
    /// A node that is served throughout.
    pub holder: Option<String>,
    /// Whether the story itself keeps other nodes waiting.
    pub has_rivals: bool,
    pub comes_within: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Sort {
    Write,
    Read,
    Event,
}

/// Which replicas there are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Cast {
    #[default]
    Alone,
    WithStandby,
    /// Some of several start or stop, so that none can be called the leader.
    Changing,
    /// The last one stops.
    Leaving,
}

impl Point {
    /// Whichever write gives this node its block, for a target whose requests have not been learned.
    pub fn write_for(node: String, cast: Cast) -> Self {
        Self { node: Some(node), gives_block: true, cast, comes_within: USUAL_WAIT * 2, ..Self::default() }
    }

    pub fn sort(&self) -> Sort {
        match self.verb {
            Some(verb) if !verb.writes() => Sort::Read,
            None if !self.gives_block => Sort::Event,
            _ => Sort::Write,
        }
    }

    /// Points of one kind are likely to be met by the same code in the target.
    pub fn kind(&self) -> (Option<Verb>, Option<&str>, bool) {
        let resource =
            Some(&*self.resource).filter(|it| self.sort() == Sort::Write || ["nodes", "leases"].contains(it));
        (self.verb, resource, self.gives_block)
    }

    /// Those that both runs had, which leaves out what came by chance.
    pub fn in_both(mut ours: Vec<Self>, theirs: &[Self]) -> Vec<Self> {
        let names: HashSet<String> = theirs.iter().map(Self::to_string).collect();
        ours.retain(|point| names.contains(&point.to_string()));
        ours
    }
}

impl fmt::Display for Point {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = self.verb.map_or("event".into(), |verb| verb.to_string());
        let object = self.object.as_ref().map(|name| format!(" {name}")).unwrap_or_default();
        write!(f, "{}: {verb} {}{object} #{}", self.beat + 1, self.resource, self.earlier + 1)
    }
}

/// The points of a run of `Story::lesson`, in an order that does not depend on timing.
pub(super) fn learn(story: &Story, history: &History, pools: Option<&str>) -> Vec<Point> {
    let is_step = |wanted: usize| move |it: &Record| matches!(it.event, Event::Step { number, .. } if number == wanted);
    let at = |step: usize| history.records.iter().position(is_step(step)).unwrap_or(history.records.len());
    let periodic = periodic(&history.records[at(story.rest_step())..at(story.rest_step() + 1)]);
    let (mut world, mut points) = (World::new(&history.header), Vec::new());
    for (index, beat) in story.beats.iter().enumerate() {
        let (first, end) = (at(beat.first_step), at(beat.end_step));
        history.records[world.moment..first].iter().for_each(|record| _ = world.apply(record));
        let lesson = Lesson { story, beat, periodic: &periodic, pools, records: &history.records[first..end] };
        points.extend(lesson.points(&mut world).into_iter().map(|point| Point { beat: index, ..point }));
    }
    let has_lease =
        history.records.iter().any(|it| matches!(&it.event, Event::Request { resource, .. } if resource == "leases"));
    points.into_iter().filter(|it| story.beats[it.beat].is_simple).map(|point| Point { has_lease, ..point }).collect()
}

/// What the target asks for on a timer. A write must recur, since a lone one is late work, such as a debounced status.
fn periodic(at_rest: &[Record]) -> HashSet<(Verb, &str)> {
    let mut seen = HashSet::new();
    HashSet::from_iter(at_rest.iter().filter_map(|record| match &record.event {
        Event::Request { verb, resource, name, .. } if !verb.writes() || !seen.insert((verb, resource, name)) => {
            Some((*verb, resource.as_str()))
        }
        _ => None,
    }))
}

/// One beat's part of the history.
struct Lesson<'a> {
    story: &'a Story,
    beat: &'a Beat,
    records: &'a [Record],
    /// What the target asks for even when nothing happens.
    periodic: &'a HashSet<(Verb, &'a str)>,
    pools: Option<&'a str>,
}

impl Lesson<'_> {
    fn points(&self, world: &mut World) -> Vec<Point> {
        let (began, leader) = (world.now, world.replicas.leader());
        let served_before = Vec::from_iter(world.nodes.all().filter(|it| it.is_served()).map(|it| it.id));
        let has_standby = world.replicas.awake().count() > 1 && !self.beat.starts_or_stops;
        let statuses: HashMap<u64, Option<u16>> =
            HashMap::from_iter(self.records.iter().filter_map(|it| match it.event {
                Event::Response { id, status } => Some((id, status)),
                _ => None,
            }));
        let (mut seen, mut writes, mut served) = (Vec::<Point>::new(), Vec::new(), None);
        for record in self.records {
            let change = world.apply(record);
            let point = |verb, resource: &str| Point {
                verb,
                resource: resource.into(),
                comes_within: wait_for(world.stalls.usable(began, record.micros)),
                ..Point::default()
            };
            match &record.event {
                Event::Request { id, replica, verb, resource, name } => {
                    let is_of_agent = world.replicas.get(*replica).is_none();
                    // The API server may not know streaming lists, and a fault does not count one that it refuses.
                    let is_refused = *verb == Verb::Watch && matches!(statuses.get(id), Some(Some(400..)));
                    if is_refused || (has_standby && !is_of_agent && leader != Some(*replica)) {
                        continue;
                    }
                    if verb.may_allocate(resource) {
                        writes.push((seen.len(), resource.as_str(), name.as_deref()));
                    }
                    let object = name.clone().filter(|name| self.story.names.contains(name));
                    seen.push(Point { object, is_of_agent, ..point(Some(*verb), resource) });
                }
                Event::Node(_) | Event::NodeGone { .. } => seen.push(point(None, "nodes")),
                Event::PoolObject { .. } | Event::PoolObjectGone { .. } => {
                    seen.extend(self.pools.map(|it| point(None, it)))
                }
                _ => {}
            }
            if let Some(change) = change.filter(|it| it.is_first_service && served.is_none()) {
                let node = Some(&*change.before.name).filter(|_| matches!(record.event, Event::Node(_)));
                serving_write(&writes, node).into_iter().for_each(|index| seen[index].gives_block = true);
                served = Some(change.before.name);
            }
        }

        let mut nodes = Vec::from_iter(world.nodes.all().filter(|it| it.is_ours && !it.asked.deletion));
        nodes.sort_by_key(|it| &it.state.name);
        let name = |node: &&Node| node.state.name.clone();
        let waiting = nodes.iter().find(|it| !it.is_served()).map(name);
        let cast = match world.replicas.awake().count() {
            0 => Cast::Leaving,
            _ if has_standby => Cast::WithStandby,
            _ if self.story.scenario.replicas > Some(1) => Cast::Changing,
            _ => Cast::Alone,
        };
        let (holder, has_rivals) =
            (nodes.iter().find(|it| served_before.contains(&it.id)).map(name), waiting.is_some());
        let node = served.or(waiting);
        let complete = |point| Point { cast, node: node.clone(), holder: holder.clone(), has_rivals, ..point };
        // Whether a target that is stopped gets to read once more is a race.
        let is_sure = |point: &Point| cast != Cast::Leaving || point.sort() == Sort::Write;
        self.numbered(seen).into_iter().filter(is_sure).map(complete).collect()
    }

    /// Numbers the points that are alike, and keeps those that a case can count on.
    fn numbered(&self, seen: Vec<Point>) -> Vec<Point> {
        let mut alike = BTreeMap::<_, Vec<Point>>::new();
        for point in seen {
            let like_it =
                alike.entry((point.sort(), point.resource.clone(), point.verb, point.object.clone())).or_default();
            like_it.push(Point { earlier: like_it.len(), ..point });
        }
        let mut paths = 0;
        let is_sure = |point: &Point| match point.verb {
            // Whoever is down or starting is told of changes by a list.
            None => !self.beat.starts_or_stops && point.earlier < MOST_ALIKE,
            // Discovery is one piece of code, however many paths it reads.
            Some(_) if point.resource.starts_with('/') => {
                paths += 1;
                paths == 1
            }
            Some(_) if point.resource == "leases" => self.beat.starts_or_stops && point.earlier == 0,
            Some(verb) if self.periodic.contains(&(verb, &point.resource)) && !point.gives_block => {
                (self.beat.starts_or_stops || self.beat.injects) && point.earlier == 0
            }
            Some(_) => point.gives_block || point.earlier < MOST_ALIKE,
        };
        alike.into_values().flatten().filter(is_sure).collect()
    }
}

/// Of writes with their indexes, resources and names, the last one to `changed_node`, or else the last of all. Another,
/// such as a pool's status, can be sent before the node's change is seen.
fn serving_write(writes: &[(usize, &str, Option<&str>)], changed_node: Option<&str>) -> Option<usize> {
    let to_node = writes.iter().rfind(|it| it.1.starts_with("nodes") && changed_node.is_some() && it.2 == changed_node);
    to_node.or(writes.last()).map(|it| it.0)
}

fn wait_for(took: Micros) -> Duration {
    USUAL_WAIT * (1 + (took * 2).div_ceil(USUAL_WAIT.as_micros() as u64) as u32)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_that_overtakes_a_nodes_event_does_not_give_its_block() {
        let writes = [(3, "nodes", Some("z")), (4, "nodes", Some("y")), (6, "clustercidrs", Some("later"))];
        assert_eq!([Some("z"), None].map(|node| serving_write(&writes, node)), [Some(3), Some(6)]);
    }

    #[test]
    fn a_late_write_is_not_on_a_timer() {
        let requests = [
            (Verb::List, "nodes", None),
            (Verb::Patch, "clustercidrs", Some("old")),
            (Verb::Patch, "clustercidrs", Some("new")),
            (Verb::Update, "configmaps", Some("heartbeat")),
            (Verb::Update, "configmaps", Some("heartbeat")),
        ];
        let at_rest = requests.map(|(verb, resource, name)| Record {
            micros: 0,
            event: Event::Request { id: 0, replica: 0, verb, resource: resource.into(), name: name.map(Into::into) },
        });
        assert_eq!(periodic(&at_rest), [(Verb::List, "nodes"), (Verb::Update, "configmaps")].into());
    }
}
