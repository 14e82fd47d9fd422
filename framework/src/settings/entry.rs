//! Reads a file or the environment into single settings that remember where they were written.

use std::ffi::OsString;

use figment::providers::{Format, Toml};
use figment::value::{Dict, Value};

use super::refusal::refuse;
use crate::Result;

const PREFIX: &str = "TIDEGATE_";
/// The key under which the `toml` crate presents an unquoted date.
const TOML_DATE: &str = "$__toml_private_datetime";
const SECRET_WORDS: [&str; 8] = ["password", "passphrase", "secret", "token", "credential", "key", "jaas", "auth"];

/// One setting as somebody wrote it.
#[derive(Clone)]
pub(super) struct Entry {
    /// The section, then the keys inside it. Never empty.
    pub path: Vec<String>,
    pub written: Written,
    /// Where it was written, as a phrase for messages.
    pub place: String,
}

#[derive(Clone)]
pub(super) enum Written {
    Toml(Value),
    /// Kept as typed, since only the reader knows whether `007` is a number.
    Text(String),
}

impl Entry {
    pub fn new(mut path: Vec<String>, written: Written, place: String) -> Self {
        // Deeper keys may be the user's own data, whose case matters.
        let names = if path[0].eq_ignore_ascii_case("sources") { path.len() } else { 2 };
        path.iter_mut().take(names).for_each(|name| name.make_ascii_lowercase());
        if let [section, source, ..] = &mut path[..]
            && section == "sources"
        {
            *source = as_in_variable(source);
        }
        Self { path, written, place }
    }

    pub fn key(&self) -> String {
        self.path.join(".")
    }

    /// The value for typed sections. Text in square brackets is a list.
    pub fn value(&self) -> Value {
        match &self.written {
            Written::Toml(value) => value.clone(),
            Written::Text(text) => match text.parse() {
                Ok(list @ Value::Array(..)) => list,
                _ => Value::from(text.as_str()),
            },
        }
    }

    /// The value as plain text. A list is joined with commas.
    pub fn text(&self) -> String {
        match &self.written {
            Written::Toml(value) => plain(&serde_json::to_value(value).unwrap_or_default()),
            Written::Text(text) => text.clone(),
        }
    }

    pub fn is_empty_table(&self) -> bool {
        matches!(&self.written, Written::Toml(Value::Dict(..)))
    }

    /// Judged by the name, or by a URL that carries a login. Tables in a list may hold anything.
    pub fn is_secret(&self) -> bool {
        let (key, text) = (self.key().to_ascii_lowercase(), self.text());
        SECRET_WORDS.iter().any(|word| key.contains(word))
            || text.contains('{')
            || text.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
    }
}

fn plain(value: &serde_json::Value) -> String {
    match value {
        serde_json::Value::String(text) => text.clone(),
        serde_json::Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

/// A name as the environment can spell it, which has no case, dots or dashes.
pub(super) fn as_in_variable(name: &str) -> String {
    name.to_ascii_lowercase().replace(['-', '.'], "_")
}

/// The variable that sets a dotted key.
pub(super) fn variable_for(key: &str) -> String {
    format!("{PREFIX}{}", key.replace('.', "__").to_ascii_uppercase())
}

pub(super) fn from_toml(text: &str, place: &str) -> Result<Vec<Entry>> {
    let table = Toml::from_str::<Dict>(text.trim_start_matches('\u{feff}')).map_err(|error| {
        // The parser's own message quotes the line, which may hold a password.
        let position = error.to_string().lines().next().unwrap_or_default().replace("TOML parse error", "");
        let reason = error.message().replace('\n', ", ");
        refuse(format_args!("{place} is not valid TOML{position}: {reason}"), "mend that line; text needs quotes")
    })?;
    let mut entries = Vec::new();
    for (section, value) in table {
        flatten(vec![section], value, place, &mut entries);
    }
    for (index, entry) in entries.iter().enumerate() {
        if !entry.is_empty_table() && entries[..index].iter().any(|earlier| earlier.path == entry.path) {
            return Err(refuse(format_args!("`{}` is set twice in {place}", entry.key()), "keep one spelling"));
        }
    }
    Ok(entries)
}

fn flatten(path: Vec<String>, value: Value, place: &str, entries: &mut Vec<Entry>) {
    match value {
        Value::Dict(_, table) if !table.is_empty() => {
            for (key, value) in table {
                let path = path.iter().cloned().chain((key != TOML_DATE).then_some(key)).collect();
                flatten(path, value, place, entries);
            }
        }
        leaf => entries.push(Entry::new(path, Written::Toml(leaf), place.to_owned())),
    }
}

pub(super) fn from_variables(variables: impl Iterator<Item = (OsString, OsString)>) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (name, value) in variables {
        let name = name.to_string_lossy();
        let upper = name.to_ascii_uppercase();
        let Some(key) = upper.strip_prefix(PREFIX).filter(|key| !is_service_link(key)) else { continue };
        let place = format!("the variable {name}");
        let text = value.to_str().ok_or_else(|| refuse(format_args!("{place} is not UTF-8"), "set it again"))?;
        let path = key.split("__").map(str::to_ascii_lowercase).collect();
        // An env file saved on Windows leaves a carriage return on each value.
        entries.push(Entry::new(path, Written::Text(text.trim_end_matches('\r').to_owned()), place));
    }
    Ok(entries)
}

/// Kubernetes sets variables like `TIDEGATE_WEB_SERVICE_HOST` and `TIDEGATE_WEB_PORT` for a service `tidegate-web`.
fn is_service_link(key: &str) -> bool {
    !key.contains("__") && key.split('_').any(|word| word == "SERVICE" || word == "PORT")
}
