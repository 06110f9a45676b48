//! Whether the allocator was at work when the scenario began to rely on it.
//!
//! A target may watch nodes long before its allocator runs, and only a served node shows that it does. So each start
//! must serve a node within its warm-up or, if it has none to serve, be given as long as another start has needed.

use crate::model::duration::Period;
use crate::model::history::{Event, Micros};
use crate::model::world::{NodeChange, World};

/// A start that is later than its warm-up by less than this cannot be told from a slow write.
pub(crate) const START_TOLERANCE: Micros = 1_000_000;
/// A first node may wait this many times as long as later ones.
const USUAL_SPREAD: Micros = 4;

#[derive(Default)]
pub(super) struct Starts {
    all: Vec<Start>,
    /// The soonest that any start is known to have served a node.
    pub quickest: Option<Micros>,
    /// The longest wait of a node that came once the allocator was at work.
    usual_wait: Micros,
}

struct Start {
    number: usize,
    up: Micros,
    warm_up: Micros,
    declared: bool,
    measured_here: bool,
    first_service: Option<Service>,
}

#[derive(Clone, Copy)]
struct Service {
    at: Micros,
    after_up: Micros,
    /// How long the node waited with nothing in its way.
    waited: Micros,
}

/// A start that is not proven.
pub(super) struct LateStart {
    pub reason: String,
    /// How long it took, unless that is unknown.
    pub took: Option<Micros>,
}

impl Starts {
    pub fn observe(&mut self, event: &Event, change: Option<&NodeChange>, world: &World) {
        match *event {
            Event::QuickestStart(took) => self.note(took),
            Event::TargetUp { .. } if world.start.has_served => self.note(0),
            Event::TargetUp { warm_up, declared, measured_here } => {
                let (number, up) = (world.start.number, world.now);
                self.all.push(Start { number, up, warm_up, declared, measured_here, first_service: None });
            }
            _ => {}
        }
        let Some(node) = change.filter(|it| it.is_first_service).and_then(|it| world.nodes.get(&it.before.name)) else {
            return;
        };
        let waited = if world.is_timed(node) { world.elapsed_since(node.created) } else { 0 };
        match self.all.last_mut().filter(|it| it.number == world.start.number) {
            Some(Start { first_service: first @ None, up, .. }) => {
                let after_up = world.elapsed_since(*up);
                *first = Some(Service { at: world.now, after_up, waited });
                self.note(after_up);
            }
            Some(Start { first_service: Some(first), .. }) if node.created < first.at => {}
            _ => self.usual_wait = self.usual_wait.max(waited),
        }
    }

    fn note(&mut self, took: Micros) {
        self.quickest = Some(self.quickest.map_or(took, |it| it.min(took)));
    }

    pub fn late_start(&self) -> Option<LateStart> {
        let cure = "say when it is ready, with `ready` in its file";
        self.all.iter().find_map(|start| {
            // A wait that a longer warm-up has not shortened is the target's usual pace.
            let usual = (self.usual_wait * USUAL_SPREAD).max(if start.measured_here { start.warm_up } else { 0 });
            let took = match start.first_service {
                Some(first) if first.waited > usual + START_TOLERANCE => Some(first.after_up),
                _ if start.declared => return None,
                _ if self.quickest.is_some_and(|it| it <= start.warm_up + usual + START_TOLERANCE) => return None,
                _ => None,
            };
            let what = took
                .map_or("served none soon enough".into(), |it| format!("first served one {} later", Period::of(it)));
            let reason = format!("the target watched nodes but {what}, so its allocator may have missed steps; {cure}");
            Some(LateStart { reason, took })
        })
    }
}
