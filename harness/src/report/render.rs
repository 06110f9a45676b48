//! Fills in the templates of reports. Every value is escaped for its page, so no template can forget to.

use std::sync::LazyLock;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Value};

use super::printable;
use crate::model::error::{Context, Result};

const TEMPLATES: [(&str, &str); 10] = [
    ("audit.html", include_str!("templates/audit.html")),
    ("audit.css", include_str!("templates/audit.css")),
    ("changes.md", include_str!("templates/changes.md")),
    ("page.html", include_str!("templates/page.html")),
    ("style.css", include_str!("templates/style.css")),
    ("report.html", include_str!("templates/report.html")),
    ("scenario.html", include_str!("templates/scenario.html")),
    ("comparison.html", include_str!("templates/comparison.html")),
    ("bug.md", include_str!("templates/bug.md")),
    ("comparison.md", include_str!("templates/comparison.md")),
];

static ENVIRONMENT: LazyLock<Environment<'static>> = LazyLock::new(|| {
    let mut environment = Environment::new();
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build();
    environment.set_syntax(syntax.expect("the default delimiters are distinct"));
    environment.set_formatter(|out, state, value| match value.as_str().filter(|_| !value.is_safe()) {
        Some(text) if state.name().ends_with(".md") => Ok(out.write_str(&markdown(&printable(text)))?),
        Some(text) => minijinja::escape_formatter(out, state, &Value::from(printable(text))),
        None if value.is_none() => Ok(()),
        None => minijinja::escape_formatter(out, state, value),
    });
    for (name, source) in TEMPLATES {
        environment.add_template(name, source).expect("the built-in templates are well-formed");
    }
    environment
});

pub(crate) fn template(name: &str, context: &serde_json::Value) -> Result<String> {
    ENVIRONMENT.get_template(name).and_then(|it| it.render(Serde(context))).cannot(format_args!("fill in {name}"))
}

/// Text that stays text, and on one line, in a Markdown table or list.
fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if "\\`*_[]<>|&~#$@!".contains(character) {
            escaped.push('\\');
        }
        escaped.push(if character == '\n' { ' ' } else { character });
    }
    escaped
}
