//! Saved lists of nodes.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::inventory::{Inventory, Object, Put, Sort, WANTED};
use crate::error::{Error, Result};
use crate::yaml::{Node, Problem, Source, Value, stream};

const MAX_BYTES: u64 = 8 << 30;
const MOST_OBJECTS: usize = 1_000_000;
const HOW_TO_SAVE: &str = "save it with `kubectl get nodes -o json`, or `-o yaml`";

/// `-` stands for standard input.
pub(crate) fn read_file(path: &Path) -> Result<Inventory> {
    if path == Path::new("-") {
        return read("<stdin>", &mut io::stdin().lock());
    }
    let name = path.display().to_string();
    let file = File::open(path)
        .map_err(|error| Error::usage(format!("{name}: cannot read it: {error}")).help("check the path"))?;
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_BYTES) {
        return Err(Error::usage(format!("{name}: the file is larger than {} GiB", MAX_BYTES >> 30))
            .help("check the path, or audit the cluster with --kubeconfig"));
    }
    read(&name, &mut &file)
}

pub(super) fn read(name: &str, input: &mut dyn Read) -> Result<Inventory> {
    let mut reader = Reader::default();
    let read = stream(input, WANTED, |value| reader.take(&value)).and_then(|()| reader.unfinished.map_or(Ok(()), Err));
    // kubectl also prints an empty list when it is refused.
    let empty =
        || Problem::new("there is no node in it").help(format!("{HOW_TO_SAVE}, and check that kubectl succeeds"));
    let inventory = read.and_then(|()| Some(reader.inventory).filter(|it| !it.nodes.is_empty()).ok_or_else(empty));
    inventory.map_err(|problem| Source::new(name, "").error([problem]))
}

#[derive(Default)]
struct Reader {
    inventory: Inventory,
    objects: usize,
    /// The last list said that another page follows.
    unfinished: Option<Problem>,
}

impl Reader {
    fn take(&mut self, value: &Node) -> Result<(), Problem> {
        let kind = value.get("kind").filter(|kind| !kind.is_null());
        let word = kind.and_then(Node::text).unwrap_or_default();
        let sort = Sort::ALL.into_iter().find(|sort| sort.kind() == word.strip_suffix("List").unwrap_or(word));
        if let Some(kind) = kind.filter(|_| sort.is_none() && word != "List") {
            let help = format!("{HOW_TO_SAVE}; ClusterCIDRs and ServiceCIDRs may be in it too");
            return Err(kind.problem(format!("`{kind}` is not a kind that an audit reads")).help(help));
        }
        if value.get("items").is_some() {
            let token = value.get("metadata").and_then(|metadata| metadata.get("continue"));
            let token = token.filter(|token| !token.is_null() && token.text() != Some(""));
            self.unfinished = token.map(|token| token.problem("this is one page of a longer list").help(HOW_TO_SAVE));
        }
        match (&value.value, value.get("items")) {
            // kubectl prints `kind` after the items, and YAML that is cut short is still YAML.
            (_, Some(_)) if kind.is_none() && value.get("apiVersion").is_some() => {
                Err(value.problem("this list has no `kind`, so the file may be truncated").help(HOW_TO_SAVE))
            }
            // Most items were handed out already, but not those that an alias stands for.
            (Value::List(items), _) => items.iter().try_for_each(|item| self.take(item)),
            (_, Some(items)) if items.is_null() => Ok(()),
            (_, Some(items)) => self.take(items),
            (Value::Map(_), None) => self.object(value, sort),
            (Value::Scalar { .. }, None) => Err(value
                .problem("this is not a Kubernetes object, but plain text")
                .help(format!("{HOW_TO_SAVE}; a table, a `//` comment or a no-break space makes it text"))),
        }
    }

    fn object(&mut self, value: &Node, sort: Option<Sort>) -> Result<(), Problem> {
        self.objects += 1;
        if self.objects > MOST_OBJECTS {
            return Err(value
                .problem(format!("there are more than {MOST_OBJECTS} objects"))
                .help("give one cluster's"));
        }
        let object: Object = value.read()?;
        let (sort, name) = (sort.unwrap_or(object.likely_sort()), object.metadata.name.clone());
        if name.is_empty() {
            return Err(value.problem("this object has no `metadata.name`").help(HOW_TO_SAVE));
        }
        match self.inventory.put(sort, object) {
            Ok(Put::New | Put::Same) => Ok(()),
            Ok(Put::Changed) => Err(value
                .problem(format!("{} `{name}` is listed twice, and the two differ", sort.kind()))
                .help("give the objects of one cluster at one time")),
            Err(flaw) => Err(value.field("spec").problem(flaw).help("write it like 10.96.0.0/16")),
        }
    }
}
