use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use figment::Figment;
use figment::providers::Serialized;
use figment::value::{Dict, Value};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::entry::{self, Entry, Written, as_in_variable};
use super::refusal::{self, refuse};
use crate::Result;

const MAX_FILE_BYTES: u64 = 256 << 10;

/// A job's settings: a TOML file, with `TIDEGATE_SECTION__KEY` variables over it.
///
/// Read your own sections with [`section`](Self::section) before the job runs, which refuses any that nobody read.
///
/// ```
/// use tidegate::Config;
/// use tidegate::settings::Span;
///
/// #[derive(serde::Deserialize)]
/// #[serde(deny_unknown_fields)]
/// struct Visits {
///     gap: Span,
/// }
///
/// let config = Config::from_toml("[visits]\ngap = '30s'")?.with("visits.gap", "1m");
/// assert_eq!(config.section::<Visits>("visits")?.gap.0.as_secs(), 60);
/// # tidegate::Result::<()>::Ok(())
/// ```
#[derive(Clone, Default)]
pub struct Config {
    /// Later entries win.
    entries: Vec<Entry>,
    /// Shared by clones, so that it does not matter which of them a connector is given.
    claimed: Arc<Mutex<BTreeSet<String>>>,
}

impl Config {
    /// Reads a TOML file of at most 256 KiB, and the environment over it.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let place = format!("the file {}", path.as_ref().display());
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| refuse(format_args!("could not read {place}: {error}"), "give the path of a TOML file"))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(refuse(format_args!("{place} is over 256 KiB"), "give the path of a settings file"));
        }
        let text = String::from_utf8(bytes)
            .map_err(|_| refuse(format_args!("{place} is not UTF-8"), "save it with the UTF-8 encoding"))?;
        Ok(Self::of([entry::from_toml(&text, &place)?, entry::from_variables(std::env::vars_os())?].concat()))
    }

    /// Reads the environment alone.
    pub fn from_env() -> Result<Self> {
        entry::from_variables(std::env::vars_os()).map(Self::of)
    }

    /// Reads TOML text, and ignores the environment.
    pub fn from_toml(text: &str) -> Result<Self> {
        entry::from_toml(text, "the settings text").map(Self::of)
    }

    pub(super) fn of(entries: Vec<Entry>) -> Self {
        Self { entries, claimed: Arc::default() }
    }

    /// Overrides one setting, such as `job.name`. The value is read as a variable's would be.
    #[must_use]
    pub fn with(mut self, key: &str, value: impl fmt::Display) -> Self {
        let path = key.split('.').map(str::to_owned).collect();
        self.entries.push(Entry::new(path, Written::Text(value.to_string()), "`Config::with`".to_owned()));
        self
    }

    /// Reads a section, which is empty if it is missing. Its keys are given to `T` in lower case.
    ///
    /// Mark `T` with `#[serde(deny_unknown_fields)]`, so that a misspelt key is refused.
    pub fn section<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let entries = self.claim(name)?;
        let layers = entries.iter().map(|entry| {
            let nest = |value, key: &String| Value::from(Dict::from([(key.clone(), value)]));
            Serialized::defaults(entry.path[1..].iter().rev().fold(entry.value(), nest))
        });
        layers
            .fold(Figment::new(), Figment::merge)
            .extract_lossy()
            .map_err(|error| refusal::unreadable(&name.to_ascii_lowercase(), &entries, error))
    }

    /// Reads a section as text, for options that are passed on to another library.
    ///
    /// Keys are in lower case, with nested ones joined by dots. Variables' values are exactly as typed. Keys that differ
    /// only in dots, dashes and underscores are one setting, under the spelling that came first.
    pub fn raw_strings(&self, section: &str) -> Result<BTreeMap<String, String>> {
        let mut settings = BTreeMap::<String, (String, String)>::new();
        for entry in self.claim(section)?.iter().filter(|entry| !entry.is_empty_table()) {
            let key = entry.path[1..].join(".").to_ascii_lowercase();
            settings.entry(as_in_variable(&key)).or_insert((key, String::new())).1 = entry.text();
        }
        Ok(settings.into_values().collect())
    }

    /// Every setting that is set, one on each line, with where it came from. Secrets are hidden.
    pub fn effective(&self) -> String {
        let set = self.entries.iter().filter(|entry| !entry.is_empty_table());
        let winners: BTreeMap<_, _> = set.map(|entry| (as_in_variable(&entry.key()), entry)).collect();
        let lines = winners.values().map(|entry| {
            let value = if entry.is_secret() { "(hidden)".to_owned() } else { format!("{:?}", entry.text()) };
            format!("{} = {value}  # from {}", entry.key(), entry.place)
        });
        lines.collect::<Vec<_>>().join("\n")
    }

    /// Refuses the first setting whose section nobody has read.
    pub(crate) fn refuse_unclaimed(&self) -> Result<()> {
        let claimed = self.claimed.lock();
        match self.entries.iter().find(|entry| !claimed.contains(&entry.path[0])) {
            Some(entry) => Err(refusal::unclaimed(entry, claimed.iter().map(String::as_str))),
            None => Ok(()),
        }
    }

    fn claim(&self, section: &str) -> Result<Vec<Entry>> {
        let section = section.to_ascii_lowercase();
        let entries: Vec<_> = self.entries.iter().filter(|entry| entry.path[0] == section).cloned().collect();
        if let Some(entry) = entries.iter().find(|entry| entry.path.len() == 1 && !entry.is_empty_table()) {
            return Err(refuse(
                format_args!("`{section}` is a section, but {} gives it a value", entry.place),
                format_args!(
                    "set its keys under `[{section}]`, or as {}",
                    entry::variable_for(&format!("{section}.key"))
                ),
            ));
        }
        self.claimed.lock().insert(section);
        Ok(entries)
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.effective())
    }
}
