//! A scenario's `table`: the scenario is read once for each row, with that row's values in place of `$column`.

use std::collections::HashMap;

use super::check_name;
use crate::spec::yaml::{MOST_BYTES, MOST_VALUES, Node, Problem, Problems, too_large};

const MOST_ROWS: usize = 1000;

pub(super) type Row = (Node, Node);

pub(super) fn rows(table: &Node) -> Result<&[Row], Problem> {
    if (1..=MOST_ROWS).contains(&table.entries().len()) {
        return Ok(table.entries());
    }
    let help = "write it as `table: {ROW: {COLUMN: VALUE}}`";
    Err(table.problem(format!("a table needs from 1 to {MOST_ROWS} named rows")).help(help))
}

fn column_in(scalar: &Node) -> Option<&str> {
    scalar.text()?.strip_prefix('$')
}

pub(super) fn substitute(document: &mut Node, (name, columns): &Row, problems: &mut Problems) {
    problems.note(check_name("row", name.text().unwrap_or_default(), name));
    let values: HashMap<_, _> =
        columns.entries().iter().filter_map(|(key, value)| Some((key.text()?, value))).collect();
    document.visit_scalars(&mut |scalar| {
        let Some(column) = column_in(scalar) else { return };
        match values.get(column) {
            Some(&value) => *scalar = value.clone(),
            None if problems.is_full() => {}
            None => {
                let known = columns.entries().iter().filter_map(|(name, _)| name.text());
                problems.push(Problem::unknown("column", column, known).at(scalar.at));
            }
        }
    });
}

/// Works out what the tables of a file expand to, without expanding them.
pub(crate) fn check_expansion(documents: &[Node]) -> Result<(), Problem> {
    let mut total = 0_usize;
    for (document, table) in documents.iter().filter_map(|document| Some((document, document.get("table")?))) {
        let mut uses = HashMap::<&str, usize>::new();
        let body = document.entries().iter().filter(|(key, _)| key.text() != Some("table"));
        let body: usize =
            body.map(|(_, value)| weigh(value, &mut |column| *uses.entry(column).or_default() += 1)).sum();
        for (_, columns) in table.entries() {
            let copies = |name: &Node| name.text().and_then(|name| uses.get(name)).copied().unwrap_or_default();
            let filled =
                columns.entries().iter().map(|(name, value)| copies(name).saturating_mul(weigh(value, &mut drop)));
            total = filled.fold(total + body, usize::saturating_add);
            if total > MOST_VALUES {
                return Err(too_large("this table").at(table.at).help("use fewer rows or steps, or smaller values"));
            }
        }
    }
    Ok(())
}

/// Counts values, a long text as several, and tells `found` of each `$column`.
fn weigh<'a>(node: &'a Node, found: &mut impl FnMut(&'a str)) -> usize {
    column_in(node).into_iter().for_each(&mut *found);
    let children = node.items().iter().chain(node.entries().iter().flat_map(|(key, value)| [key, value]));
    let inside: usize = children.map(|child| weigh(child, found)).sum();
    1 + node.text().map_or(0, str::len) / (MOST_BYTES / MOST_VALUES) + inside
}
