//! Lays a history out as address space against time. The template only turns these shapes into SVG.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use super::axes::{AddressAxis, TimeAxis};
use super::journal::{Entry, Source};
use super::timeline::{Lane, Place, Span, Timeline};
use crate::checker::{OVERLAP, Violation};
use crate::model::cidr::{Cidr, Family};
use crate::model::history::{Event, History, Record};
use crate::report::bare;

const WIDTH: f64 = 1000.0;
/// Spans still open at the end extend this far, to leave room for their labels.
const TAIL: f64 = 160.0;
const STEPS_HEIGHT: f64 = 24.0;
const ROW_HEIGHT: f64 = 20.0;
const MAX_ROWS_PER_LANE: usize = 8;
/// The room that a character of the picture's monospaced font takes.
const LETTER: (f64, f64) = (6.7, 13.0);

#[derive(Default, Serialize)]
pub(super) struct Picture {
    pub width: f64,
    pub height: f64,
    /// In the order in which they are painted.
    pub bars: Vec<Bar>,
    pub lines: Vec<Line>,
    pub labels: Vec<Label>,
}

#[derive(Serialize)]
pub(super) struct Bar {
    pub class: &'static str,
    pub x: f64,
    pub y: f64,
    pub width: f64,
    pub height: f64,
    pub title: String,
}

/// A vertical line.
#[derive(Serialize)]
pub(super) struct Line {
    pub class: &'static str,
    pub x: f64,
    pub top: f64,
    pub bottom: f64,
    pub title: String,
}

#[derive(Serialize)]
pub(super) struct Label {
    pub class: &'static str,
    pub x: f64,
    pub y: f64,
    pub text: String,
}

impl Picture {
    pub fn of(history: &History, violations: &[Violation], journal: &[Entry]) -> Self {
        let records = &history.records;
        let violations: Vec<_> = violations.iter().filter(|violation| violation.record < records.len()).collect();
        let mut timeline = Timeline::of(history);
        mark_violations(&mut timeline, &violations);

        let ends = timeline.spans.iter().flat_map(|span| [Some(span.from), span.to]).flatten();
        let marks = timeline.marks.iter().map(|mark| mark.at).chain(violations.iter().map(|it| it.record));
        let moments = ends.chain(marks).chain(records.len().checked_sub(1)).collect();
        let longest = timeline.spans.iter().filter_map(range_of).map(|range| bare(range).len()).max();
        let left = (longest.unwrap_or_default().max(9) + 2) as f64 * LETTER.0;
        let time = TimeAxis::new(records, &moments, left, WIDTH - TAIL);
        let mut painter =
            Painter { records, timeline: &timeline, time, left, overlaps: Vec::new(), picture: Self::default() };

        painter.picture.height = STEPS_HEIGHT;
        painter.lanes();
        painter.strokes("requests", journal, Source::Request);
        painter.strokes("log", journal, Source::Log);
        painter.addresses(Family::Ipv4);
        painter.addresses(Family::Ipv6);
        painter.steps();
        for violation in violations {
            painter.line("violation", violation.record, (STEPS_HEIGHT, painter.picture.height), &violation.message);
        }
        painter.times();
        Self { width: WIDTH, ..painter.picture }
    }
}

/// Marks the checker's violations. Overlaps that the scenario set up stay unmarked.
fn mark_violations(timeline: &mut Timeline, violations: &[&Violation]) {
    for violation in violations {
        match violation.nodes.as_slice() {
            [one, other] if violation.requirement == OVERLAP => {
                let shared = timeline.shared(one, other);
                let new: Vec<_> = shared.into_iter().filter(|span| !timeline.spans.contains(span)).collect();
                timeline.spans.extend(new);
            }
            _ => {
                let is_wrong = |span: &&mut Span| {
                    span.from == violation.record
                        && matches!(&span.place, Place::Block { uid, .. } if violation.nodes.contains(uid))
                };
                timeline.spans.iter_mut().filter(is_wrong).for_each(|span| span.class = "wrong");
            }
        }
    }
}

struct Painter<'a> {
    records: &'a [Record],
    timeline: &'a Timeline,
    time: TimeAxis,
    left: f64,
    /// Where overlaps lie, across and down.
    overlaps: Vec<(Range<f64>, Range<f64>)>,
    /// Its height is how far down the painting has come.
    picture: Picture,
}

impl Painter<'_> {
    fn lanes(&mut self) {
        let Timeline { spans, marks, .. } = self.timeline;
        let lane_of = |span: &Span| if let Place::Lane(lane) = span.place { Some(lane) } else { None };
        let lanes: BTreeSet<Lane> =
            spans.iter().filter_map(lane_of).chain(marks.iter().filter_map(|it| it.lane)).collect();
        let is_alone = lanes.iter().filter(|lane| matches!(lane, Lane::Replica(_))).count() == 1;
        for lane in lanes {
            let top = self.picture.height;
            let name = match lane {
                Lane::Pools => "pools".into(),
                Lane::Replica(_) if is_alone => "target".into(),
                Lane::Replica(replica) => format!("replica {replica}"),
                Lane::Faults => "faults".into(),
                Lane::Waiting => "waiting".into(),
            };
            self.label("axis", self.left - 8.0, top + LETTER.1, name);
            // When each row is free again.
            let mut rows = vec![0];
            for span in spans.iter().filter(|span| lane_of(span) == Some(lane)) {
                let free = rows.iter().position(|&until| until <= span.from);
                let row = free.unwrap_or(rows.len()).min(MAX_ROWS_PER_LANE - 1);
                rows.resize(rows.len().max(row + 1), 0);
                rows[row] = span.to.unwrap_or(usize::MAX);
                let y = top + row as f64 * ROW_HEIGHT;
                self.bar(span, (y, y + ROW_HEIGHT - 2.0));
            }
            self.picture.height += rows.len() as f64 * ROW_HEIGHT;
            for mark in marks.iter().filter(|mark| mark.lane == Some(lane)) {
                self.line(mark.class, mark.at, (top, self.picture.height - 2.0), &self.records[mark.at].event);
            }
        }
    }

    /// A lane with a stroke for each entry from `source`. Those of a kind that would touch share one.
    fn strokes(&mut self, name: &str, journal: &[Entry], source: Source) {
        let mut strokes = BTreeMap::<_, Vec<(f64, &Entry)>>::new();
        for entry in journal.iter().filter(|entry| entry.source == source) {
            let x = self.time.x_at(self.records, entry.micros);
            let is_plain = matches!(entry.class, "answered" | "logged");
            strokes.entry((!is_plain, entry.class, (x / 3.0) as u32)).or_default().push((x, entry));
        }
        if strokes.is_empty() {
            return;
        }
        let top = self.picture.height;
        self.label("axis", self.left - 8.0, top + LETTER.1, name.into());
        for ((_, class, _), entries) in strokes {
            let told = entries.iter().take(3).map(|(_, it)| format!("{:.3} s: {}", it.micros as f64 / 1e6, it.text));
            let more = (entries.len() > 3).then(|| format!("and {} more", entries.len() - 3));
            let title = told.chain(more).collect::<Vec<_>>().join("\n");
            let (x, top, bottom) = (round(entries[0].0), top + 3.0, top + ROW_HEIGHT - 4.0);
            self.picture.lines.push(Line { class, x, top, bottom, title });
        }
        self.picture.height += ROW_HEIGHT;
    }

    fn addresses(&mut self, family: Family) {
        let placed = self.timeline.spans.iter().filter_map(|span| Some((span, range_of(span)?)));
        let (services, mut spans): (Vec<_>, Vec<_>) =
            placed.filter(|(_, range)| range.family() == family).partition(|(span, _)| span.class == "services");
        let sizes = spans.iter().filter_map(|(span, range)| match span.place {
            Place::Range { host_bits, .. } => host_bits,
            _ => Some(range.host_bits()),
        });
        let Some(smallest) = sizes.min() else { return };
        let matters = |service: Cidr| spans.iter().any(|(_, range)| range.overlaps(service));
        let services: Vec<_> = services.into_iter().filter(|(_, range)| matters(*range)).collect();
        spans.extend(services);
        // Backgrounds first, and wide blocks under the narrow ones that they may cover.
        spans.sort_by_key(|(span, range)| {
            (span.class != "range", span.class != "services", span.class == "overlap", range.prefix())
        });

        let ranges: Vec<Cidr> = spans.iter().map(|(_, range)| *range).collect();
        let axis = AddressAxis::new(&ranges, smallest, self.picture.height + 10.0);
        for (span, range) in spans.iter().filter(|(span, _)| span.class == "overlap") {
            let (top, bottom) = axis.extent(*range);
            self.overlaps.push((self.stretch(span), top..bottom));
        }
        for (span, range) in spans {
            self.bar(span, axis.extent(range));
        }
        for (first, y) in spaced(axis.ticks(), LETTER.1 + 4.0) {
            self.label("axis", self.left - 8.0, y + LETTER.1 - 3.0, bare(Cidr::around(family, first, family.bits())));
        }
        self.picture.height = axis.bottom;
    }

    fn steps(&mut self) {
        let mut numbers = Vec::new();
        for mark in self.timeline.marks.iter().filter(|mark| mark.lane.is_none()) {
            let event = &self.records[mark.at].event;
            self.line(mark.class, mark.at, (STEPS_HEIGHT - 6.0, self.picture.height), event);
            if let Event::Step { number, .. } = event {
                numbers.push((number, self.time.x(mark.at)));
            }
        }
        self.label("axis", self.left - 8.0, LETTER.1, "steps".into());
        for (number, x) in spaced(numbers.into_iter(), 2.0 * LETTER.0) {
            self.label("number", x, LETTER.1, number.to_string());
        }
    }

    fn times(&mut self) {
        let top = self.picture.height;
        let ticks: Vec<_> = spaced(self.time.ticks(), 12.0 * LETTER.0).collect();
        for (moment, x) in ticks {
            self.line("tick", moment, (top + 2.0, top + 7.0), &self.records[moment].event);
            self.label("time", x, top + 7.0 + LETTER.1, self.clock(moment));
        }
        self.picture.height = (top + STEPS_HEIGHT + 2.0).ceil();
    }

    fn bar(&mut self, span: &Span, (top, bottom): (f64, f64)) {
        let is_violation = matches!(span.class, "overlap" | "wrong");
        let Range { start: x, end } = self.stretch(span);
        let width = (end - x).max(if is_violation { 4.0 } else { 1.0 });
        let height = (bottom - top).max(if is_violation { 4.0 } else { 0.5 });
        // Blocks that have the room are set apart.
        let inset =
            if height > 6.0 && !matches!(span.place, Place::Lane(_)) && span.class != "range" { 1.0 } else { 0.0 };
        let name = range_of(span).map_or(span.label.clone(), |range| format!("{} {range}", span.label));
        let title =
            format!("{name}, {} to {}", self.clock(span.from), span.to.map_or("the end".into(), |to| self.clock(to)));

        if span.class != "range" && height >= LETTER.1 {
            self.name(span, [&name, &span.label], (x, width), (top, bottom));
        }
        let (x, y, width, height) = (round(x), round(top + inset), round(width), round(height - 2.0 * inset));
        self.picture.bars.push(Bar { class: span.class, x, y, width, height, title });
    }

    /// Writes the first of the `names` that fits on a bar, at its top or else at its bottom: where no overlap lies.
    fn name(&mut self, span: &Span, names: [&str; 2], (x, width): (f64, f64), (top, bottom): (f64, f64)) {
        let room = ((width - 8.0) / LETTER.0) as usize;
        let text = names.into_iter().find(|name| name.chars().count() <= room).unwrap_or(names[1]);
        let length = text.chars().count();
        let is_overlap = span.class == "overlap";
        let is_free = |y: &f64| {
            let covers = |(xs, ys): &(Range<f64>, Range<f64>)| {
                ys.contains(y) && xs.start < x + length.min(room) as f64 * LETTER.0 && x < xs.end
            };
            is_overlap || !self.overlaps.iter().any(covers)
        };
        let margin = (bottom - top).min(2.0 * LETTER.1) / 2.0;
        if let Some(y) = [top + margin, bottom - margin].into_iter().find(is_free).filter(|_| room >= length.min(8)) {
            let text = console::truncate_str(text, room, "…").into_owned();
            self.label(if is_overlap { "alarm" } else { "name" }, x + 5.0, y + 4.0, text);
        }
    }

    fn stretch(&self, span: &Span) -> Range<f64> {
        self.time.x(span.from)..span.to.map_or(WIDTH - 1.0, |to| self.time.x(to))
    }

    fn line(&mut self, class: &'static str, moment: usize, (top, bottom): (f64, f64), about: &impl std::fmt::Display) {
        let (x, title) = (round(self.time.x(moment)), format!("{}: {about}", self.clock(moment)));
        self.picture.lines.push(Line { class, x, top: round(top), bottom: round(bottom), title });
    }

    fn label(&mut self, class: &'static str, x: f64, y: f64, text: String) {
        self.picture.labels.push(Label { class, x: round(x), y: round(y), text });
    }

    fn clock(&self, moment: usize) -> String {
        format!("{:.3} s", self.records[moment].micros as f64 / 1e6)
    }
}

fn range_of(span: &Span) -> Option<Cidr> {
    match span.place {
        Place::Block { range, .. } | Place::Range { range, .. } => Some(range),
        Place::Lane(_) => None,
    }
}

/// Leaves out what would come too close to the one before.
fn spaced<T>(ticks: impl Iterator<Item = (T, f64)>, least: f64) -> impl Iterator<Item = (T, f64)> {
    let mut last = f64::NEG_INFINITY;
    ticks.filter(move |&(_, at)| {
        let fits = at - last >= least;
        last = if fits { at } else { last };
        fits
    })
}

fn round(pixels: f64) -> f64 {
    (pixels * 10.0).round() / 10.0
}
