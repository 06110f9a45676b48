//! Fills in the templates of reports. Every value is escaped for its page, so no template can forget to.

use std::sync::LazyLock;

use include_dir::{Dir, File, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Value};

use super::printable;
use crate::model::error::{Context, Result};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/report/templates");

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
    environment.set_loader(|name| Ok(TEMPLATES.get_file(name).and_then(File::contents_utf8)));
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
