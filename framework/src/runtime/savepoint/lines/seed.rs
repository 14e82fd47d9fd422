//! Turns the lines of a file into stored rows.

use std::collections::HashMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::de::IgnoredAny;

use super::json::{fields, from_hex, text};
use super::keys::Encoding;
use super::{Form, Layout};
use crate::error::with_sources;
use crate::graph::Graph;
use crate::runtime::manifest::{Manifest, StateRecord};
use crate::runtime::savepoint::placement::Rows;
use crate::state::portable::{TimerRow, ValueRow, VisitRow};
use crate::state::{MAX_KEY_BYTES, MAX_VALUE_BYTES, OrderedKey};
use crate::{Error, ErrorKind, Result, Timestamp};

const MAX_LINE_BYTES: u64 = 64 << 20;

pub(in crate::runtime::savepoint) fn seed(
    file: &Path,
    manifest: &Manifest,
    graph: &Graph,
    rows: &mut Rows<'_>,
) -> Result<()> {
    let unreadable = |cause: &dyn Display| {
        Error::new(ErrorKind::Storage, format_args!("could not read {}: {cause}", file.display()))
            .with_remedy("give the path of a JSON Lines file")
    };
    let mut reader = BufReader::new(File::open(file).map_err(|error| unreadable(&error))?);
    if !file.is_file() {
        return Err(unreadable(&"it is read twice, so it must be a plain file"));
    }
    let layouts = manifest.stages.iter().flat_map(|stage| &stage.states).map(Layout::of).collect();
    let mut seeder = Seeder { layouts, graph, counts: HashMap::new(), is_empty: true };
    for number in 1.. {
        let mut line = Vec::new();
        if (&mut reader).take(MAX_LINE_BYTES + 1).read_until(b'\n', &mut line).map_err(|it| unreadable(&it))? == 0 {
            break;
        }
        seeder.take(&line, rows).map_err(|error| {
            let cause = format_args!("line {number} of {}: {}", file.display(), error.cause());
            Error::new(error.kind(), cause).with_remedy(error.remedy().unwrap_or("correct or remove the line"))
        })?;
    }
    if seeder.is_empty { Err(unreadable(&"it is empty")) } else { Ok(()) }
}

fn bad(cause: impl Display) -> Error {
    Error::new(ErrorKind::BadRecord, cause)
}

struct Seeder<'a> {
    layouts: Vec<Layout>,
    graph: &'a Graph,
    /// How many lines each list and each timer has had: by state, task, key and name.
    counts: HashMap<(u32, u32, Vec<u8>, Vec<u8>), u64>,
    is_empty: bool,
}

impl Seeder<'_> {
    fn take(&mut self, line: &[u8], rows: &mut Rows<'_>) -> Result<()> {
        let Some(mut line) = Line::parse(line)? else { return Ok(()) };
        self.is_empty = false;
        let (step, name) = (line.need("step", "text", text)?, line.need("state", "text", text)?);
        let Some(index) = self.find(&step, &name)? else { return Ok(()) };
        let Layout { state, key, form } = &self.layouts[index];
        let task = if state.is_per_task() { line.take("task", "a number", number)?.unwrap_or(0) } else { 0 };
        let key =
            if key.is_unit() { line.take("key", "null", |it| key.read(it))? } else { Some(line.key("key", key)?) };
        let key = key.unwrap_or_default();
        let mut count = |name: &[u8]| {
            let count = self.counts.entry((state.id, task, key.clone(), name.into())).or_default();
            std::mem::replace(count, *count + 1)
        };
        let (mut place, put) = (Vec::new(), &mut |key: &[u8], value: &[u8]| rows.put(task, key, value));
        match form {
            Form::Value => {}
            Form::List => count(&[]).write(&mut place),
            Form::Map(entries) => place = line.key("entry", entries)?,
            Form::Timers => {
                let read =
                    |json: &str| text(json).map(String::into_bytes).or_else(|| Encoding::of_keys("bytes").read(json));
                let name =
                    line.need("timer", "a name of up to 255 bytes", |it| read(it).filter(|it| it.len() < 256))?;
                if count(&name) > 0 {
                    return Err(bad("an earlier line has set this timer"));
                }
                let at = Timestamp::from_millis(line.need("at", "a time in milliseconds", number)?);
                return line.finish().and_then(|()| TimerRow { key, name, at, is_index: false }.write(state.id, put));
            }
        }
        write_value(line, state, &key, &place, put)
    }

    /// None if the job has dropped the state.
    fn find(&self, step: &str, name: &str) -> Result<Option<usize>> {
        let Graph { renamed, dropped, .. } = self.graph;
        let states = || self.layouts.iter().map(|layout| &layout.state);
        let in_step =
            |it: &StateRecord| it.step == step || renamed.iter().any(|(from, to)| from == step && *to == it.step);
        let found = (states().position(|it| in_step(it) && it.name == name))
            .or_else(|| states().position(|it| in_step(it) && it.renamed_from.as_deref() == Some(name)));
        if found.is_some() || dropped.iter().any(|it| it == step || *it == format!("{step}/{name}")) {
            return Ok(found);
        }
        let own: Vec<_> =
            states().filter(|it| !it.is_timers()).map(|it| format!("`{}/{}`", it.step, it.name)).collect();
        Err(bad(format_args!("the job has no state `{step}/{name}`")).with_remedy(format_args!(
            "name one of [{}], or leave it out with `job.drop_state(\"{step}/{name}\")`",
            own.join(", ")
        )))
    }
}

fn write_value(mut line: Line<'_>, state: &StateRecord, key: &[u8], place: &[u8], put: VisitRow<'_>) -> Result<()> {
    let encoded = match (line.take("hex", "pairs of hexadecimal digits", from_hex)?, &*state.codec) {
        (Some(bytes), _) => bytes,
        (None, "json") => line.need("value", "JSON", |json| Some(json.into()))?,
        (None, "text") => line.need("value", "text", text)?.into_bytes(),
        (None, codec) => return Err(bad(format_args!("state `{}` is in {codec}, so it needs `hex`", state.name))),
    };
    if encoded.len() > MAX_VALUE_BYTES {
        return Err(bad(format_args!("the value has {} bytes, and the limit is {MAX_VALUE_BYTES}", encoded.len())));
    }
    let known = |json: &str| number(json).filter(|version| *version <= state.version);
    let version = line.take("version", format_args!("{} or less", state.version), known)?.unwrap_or(state.version);
    if let Some(check) = state.portability.check.as_ref().filter(|_| version == state.version) {
        check(&encoded).map_err(|error| {
            bad(format_args!("state `{}` cannot hold the value: {}", state.name, with_sources(&*error)))
        })?;
    }
    let expiry = line.take("expires", "a time in milliseconds", number)?.map(Timestamp::from_millis);
    line.finish()?;
    ValueRow { key, place, version, expiry, encoded: &encoded }.write(state.id, put)
}

fn number<T: std::str::FromStr>(json: &str) -> Option<T> {
    json.parse().ok()
}

/// The fields of a line that have not been taken yet.
struct Line<'a>(Vec<(String, &'a str)>);

impl<'a> Line<'a> {
    /// None if it is blank.
    fn parse(line: &'a [u8]) -> Result<Option<Self>> {
        if line.len() as u64 > MAX_LINE_BYTES {
            return Err(bad(format_args!("it is longer than {} MiB", MAX_LINE_BYTES >> 20)));
        }
        let line = str::from_utf8(line).ok().filter(|line| !line.contains('\0'));
        let line = line.ok_or_else(|| bad("it is not UTF-8").with_remedy("save the file with the UTF-8 encoding"))?;
        // Files that were joined bring a byte order mark each.
        let line = line.trim_start_matches('\u{feff}').trim();
        if line.is_empty() {
            return Ok(None);
        }
        let one_object = |cause: &dyn Display| bad(cause).with_remedy("write one whole JSON object on each line");
        let invalid =
            |error: serde_json::Error| one_object(&format_args!("it is not JSON, at column {}", error.column()));
        serde_json::from_str::<IgnoredAny>(line).map_err(invalid)?;
        fields(line).map(|fields| Some(Self(fields))).ok_or_else(|| one_object(&"it is not an object"))
    }

    fn take<T>(&mut self, name: &str, expected: impl Display, read: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        let Some(index) = self.0.iter().position(|(own, _)| own.eq_ignore_ascii_case(name)) else { return Ok(None) };
        read(self.0.remove(index).1).map(Some).ok_or_else(|| bad(format_args!("`{name}` must be {expected}")))
    }

    fn need<T>(&mut self, name: &str, expected: impl Display, read: impl Fn(&str) -> Option<T>) -> Result<T> {
        self.take(name, expected, read)?.ok_or_else(|| bad(format_args!("`{name}` is missing")))
    }

    fn key(&mut self, name: &str, encoding: &Encoding) -> Result<Vec<u8>> {
        let key = self.need(name, format_args!("of the type `{}`", encoding.name), |json| encoding.read(json))?;
        match key.len() <= MAX_KEY_BYTES {
            true => Ok(key),
            false => Err(bad(format_args!("`{name}` has {} bytes, and the limit is {MAX_KEY_BYTES}", key.len()))),
        }
    }

    fn finish(self) -> Result<()> {
        self.0
            .first()
            .map_or(Ok(()), |(name, _)| Err(bad(format_args!("`{name}` is repeated, or has no meaning here"))))
    }
}
