//! Puts the objects, lists and watch events of files in an inventory.

use std::collections::btree_map::Entry;

use serde_json::Value;
use serde_json::value::RawValue;

use super::archives::Unpacked;
use super::complaints::Complaints;
use super::replay::Replay;
use super::{BadInput, HOW_TO_SAVE, go_fields};
use crate::audit::finding::push_new;
use crate::audit::inventory::{Body, Inventory, KindId, Record};
use crate::audit::objects::{Object, Reader, read_config};

const MAX_OBJECTS: usize = 5_000_000;

/// A list's `apiVersion` and item kind. The API server omits both from the items.
#[derive(Default)]
pub(super) struct ListHead {
    api_version: String,
    item_kind: String,
}

impl ListHead {
    pub fn of(json: &str) -> Self {
        serde_json::from_str(json).map(|list| Self::of_list(&list)).unwrap_or_default()
    }

    fn of_list(list: &Object<'_>) -> Self {
        match list.kind().strip_suffix("List") {
            Some("") | None => Self::default(),
            Some(kind) => Self { api_version: list.api_version().into(), item_kind: kind.into() },
        }
    }
}

pub(super) struct Collector<'a> {
    reader: &'a Reader,
    pub inventory: Inventory,
    replay: Replay,
    complaints: Complaints,
    /// The number of relevant objects.
    pub objects: usize,
    pub nodes: usize,
    /// The latest time that a kubelet or an Event gives.
    last_report: String,
    /// The name of the file that is being read.
    pub file: String,
    /// It was only found in a folder or an archive, so it need not hold Kubernetes objects.
    pub is_among_others: bool,
    pub unpacked: Unpacked,
    /// Describes the first such file that is a table or a description.
    pub for_people: Option<String>,
    /// The last list said that another page follows.
    pub is_unfinished: bool,
}

impl<'a> Collector<'a> {
    pub fn new(reader: &'a Reader) -> Self {
        let (inventory, replay, objects, nodes, last_report, file, unpacked, for_people) = Default::default();
        let (complaints, is_among_others, is_unfinished) = Default::default();
        Self {
            reader,
            inventory,
            replay,
            complaints,
            objects,
            nodes,
            last_report,
            file,
            is_among_others,
            unpacked,
            for_people,
            is_unfinished,
        }
    }

    pub fn text(&mut self, json: &str, head: &ListHead) -> Result<(), BadInput> {
        match json.as_bytes().first() {
            Some(b'{') => {
                let object = serde_json::from_str(json).map_err(|error| BadInput::of_json(&error))?;
                self.object(&object, json.as_bytes(), head)
            }
            Some(b'[') => {
                // Unlike raw text, a value has a limit to its depth.
                let items: Vec<Value> = serde_json::from_str(json).map_err(|_| BadInput::too_deep())?;
                items.iter().try_for_each(|item| self.text(&item.to_string(), head))
            }
            _ if json == "null" || self.is_among_others => Ok(()),
            _ => Err(BadInput::new(
                "this is not a Kubernetes object, but plain text",
                format!("{HOW_TO_SAVE}; a table, a `//` comment or a no-break space makes it text"),
            )),
        }
    }

    /// `json` is the whole text of the object.
    pub fn object(&mut self, object: &Object<'_>, json: &[u8], head: &ListHead) -> Result<(), BadInput> {
        if let Some((event, inner)) = object.watch_event() {
            return self.event(event, inner);
        }
        if let Some(items) = object.go_items() {
            let items = serde_json::from_str(items.get()).map_err(|error| BadInput::of_json(&error))?;
            return self.text(&go_fields::as_served(items).to_string(), head);
        }
        let kind = object.kind();
        if let Some(items) = object.items().filter(|_| kind.is_empty() || kind.ends_with("List")) {
            return self.list(object, items);
        }
        let (api_version, kind) = match kind {
            "" => (head.api_version.as_str(), head.item_kind.as_str()),
            kind => (object.api_version(), kind),
        };
        let Some((kind_id, name, record)) = self.read(object, json, api_version, kind)? else { return Ok(()) };
        if let Body::Complaint(complaint) = record.facts.body {
            self.complaints.add(*complaint);
            return Ok(());
        }
        match self.inventory.records.entry(kind_id).or_default().entry(name) {
            Entry::Vacant(place) => _ = place.insert(record),
            Entry::Occupied(mut known) if known.get().is_superseded_by(&record) => drop(known.insert(record)),
            Entry::Occupied(known) if known.get().facts == record.facts || record.is_superseded_by(known.get()) => {}
            // A bundle may hold a manifest, which has no version, beside the object that was made from it.
            Entry::Occupied(mut known)
                if self.is_among_others && known.get().version.is_some() != record.version.is_some() =>
            {
                if record.version.is_some() {
                    known.insert(record);
                }
            }
            Entry::Occupied(known) => {
                let (kind, name) = (self.reader.kind_of(kind_id), known.key());
                let message = format!("{kind} `{name}` is listed twice, and the two differ");
                return Err(BadInput::new(message, "give the objects of one cluster at one time"));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Inventory {
        self.inventory.complaints = self.complaints.all;
        self.inventory.time = self.last_report.parse().ok();
        self.inventory
    }

    fn list(&mut self, list: &Object<'_>, items: &RawValue) -> Result<(), BadInput> {
        // kubectl prints `kind` after the items, and YAML that is cut short is still YAML.
        if list.kind().is_empty() && !list.api_version().is_empty() {
            return Err(BadInput::new("this list has no `kind`, so the file may be truncated", HOW_TO_SAVE));
        }
        let head = ListHead::of_list(list);
        let kind_id = self.reader.id_of(&head.api_version, &head.item_kind);
        self.inventory.listed.extend(kind_id);
        if kind_id.is_some() || head.item_kind.is_empty() {
            self.is_unfinished = list.next_page().is_some();
        }
        // Items were already streamed, except those behind a YAML alias.
        if items.get().starts_with('[') { self.text(items.get(), &head) } else { Ok(()) }
    }

    fn event(&mut self, event: &str, json: &RawValue) -> Result<(), BadInput> {
        let object: Object<'_> = serde_json::from_str(json.get()).map_err(|error| BadInput::of_json(&error))?;
        if !matches!(event, "ADDED" | "MODIFIED" | "DELETED") {
            return Ok(());
        }
        let read = self.read(&object, json.get().as_bytes(), object.api_version(), object.kind())?;
        if let Some((kind_id, name, record)) = read {
            self.replay.apply(&mut self.inventory, kind_id, name, record, event == "DELETED");
        }
        Ok(())
    }

    fn read(
        &mut self,
        object: &Object<'_>,
        json: &[u8],
        api_version: &str,
        kind: &str,
    ) -> Result<Option<(KindId, Box<str>, Record)>, BadInput> {
        let kind_id = match kind {
            _ if self.is_among_others && !object.has_name() => None,
            "" => object.guess_kind(self.is_among_others),
            kind => self.reader.id_of(api_version, kind),
        };
        let is_misnamed =
            |it: &KindId| matches!(it, KindId::Pod | KindId::Service | KindId::ConfigMap) && object.looks_like_node();
        let kind_id = kind_id.filter(|it| !is_misnamed(it));
        let Some(kind_id) = kind_id else { return self.other_kind(object, json, api_version, kind).map(|()| None) };
        self.inventory.listed.insert(kind_id);
        let time = object.last_report(kind_id);
        if !time.is_empty() && time > self.last_report.as_str() {
            time.clone_into(&mut self.last_report);
        }
        let read = self.reader.read(kind_id, object, json);
        self.objects += usize::from(!matches!(read, Ok(None)));
        if self.objects > MAX_OBJECTS {
            return Err(BadInput::fatal(format!("there are more than {MAX_OBJECTS} objects"), "give one cluster's"));
        }
        let read = read.map_err(|what| BadInput::new(what, HOW_TO_SAVE))?;
        self.nodes += usize::from(kind_id == KindId::Node);
        Ok(read.map(|(name, record)| (kind_id, name, record)))
    }

    /// It may be an installer's config, or a Node whose kind is misspelled.
    fn other_kind(&mut self, object: &Object<'_>, json: &[u8], api_version: &str, kind: &str) -> Result<(), BadInput> {
        if let Some(facts) = read_config(object, json) {
            let number = self.inventory.of(KindId::Config).count();
            self.inventory.put(KindId::Config, format!("{number:06}").into(), Record { version: None, facts });
        } else if object.looks_like_node() {
            let shown = |text: &str| text.chars().take(40).collect::<String>();
            let message = format!(
                "this looks like a Node, but has kind `{}` and apiVersion `{}`",
                shown(kind),
                shown(api_version)
            );
            // A group with a dot is a custom resource's, which may have any fields.
            if !api_version.contains('.') {
                self.objects += 1;
                return Err(BadInput::new(message, "a Node has `kind: Node` and `apiVersion: v1`"));
            }
            push_new(&mut self.inventory.skipped, format!("{}: {message}", self.file));
        }
        Ok(())
    }
}
