//! Words a refused setting: its name, where it was written and what was probably meant.

use std::fmt::Display;

use figment::error::Kind;

use super::entry::{Entry, variable_for};
use crate::{Error, ErrorKind};

pub(super) fn refuse(cause: impl Display, remedy: impl Display) -> Error {
    Error::new(ErrorKind::Settings, cause).with_remedy(remedy)
}

/// Suggests the known name that is nearest to `written`, or lists them all.
pub(super) fn suggestion<'a>(written: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let nearest = known.clone().map(|name| (strsim::damerau_levenshtein(written, name), name)).min();
    match nearest {
        Some((distance, name)) if distance <= 1 + name.len() / 4 => {
            format!("did you mean `{name}`? Correct or remove it")
        }
        Some(_) => format!("remove it, or use one of `{}`", known.collect::<Vec<_>>().join("`, `")),
        None => "remove it".to_owned(),
    }
}

/// Explains why `section` could not be read from `entries`.
pub(super) fn unreadable(section: &str, entries: &[Entry], error: figment::Error) -> Error {
    let path: Vec<String> = [section.to_owned()].into_iter().chain(error.path).collect();
    let key = path.join(".");
    let culprit = entries.iter().rfind(|entry| entry.path.starts_with(&path) || path.starts_with(&entry.path));
    let place = culprit.map(|entry| format!(" in {}", entry.place)).unwrap_or_default();
    let reason = match error.kind {
        Kind::UnknownField(field, known) => {
            return refuse(format_args!("unknown setting `{key}`{place}"), suggestion(&field, known.iter().copied()));
        }
        Kind::MissingField(field) => {
            let setting = format!("{key}.{field}");
            return refuse(
                format_args!("the setting `{setting}` is missing"),
                format_args!("set `{field}` under `[{key}]`, or the variable {}", variable_for(&setting)),
            );
        }
        _ if culprit.is_some_and(Entry::is_secret) => "its value, which may be a secret, does not fit".to_owned(),
        other => other.to_string(),
    };
    refuse(format_args!("the setting `{key}`{place} is not valid: {reason}"), "correct its value")
}

/// Explains an entry whose section nobody has read.
pub(super) fn unclaimed<'a>(entry: &Entry, claimed: impl Iterator<Item = &'a str> + Clone) -> Error {
    let written = &entry.path[0];
    let run_together = claimed
        .clone()
        .find_map(|section| written.strip_prefix(section)?.strip_prefix(['_', '.']).map(|key| (section, key)));
    let remedy = match run_together {
        Some((section, key)) => format!(
            "did you mean `{key}` under `[{section}]`? Its variable is {}, with two underscores",
            variable_for(&format!("{section}.{key}"))
        ),
        None if entry.path.len() == 1 && !entry.is_empty_table() => "move it into its section, or remove it".to_owned(),
        None => suggestion(written, claimed),
    };
    refuse(format_args!("unknown setting `{}` in {}", entry.key(), entry.place), remedy)
}
