use std::collections::HashMap;
use std::io::{BufWriter, Write};

use serde::de::IgnoredAny;

use super::json::{quoted, to_hex};
use super::keys::Encoding;
use super::{Form, Layout};
use crate::runtime::manifest::Manifest;
use crate::state::portable::{TimerRow, ValueRow};
use crate::state::state_id_of;
use crate::{Error, ErrorKind, Result};

/// Writes stored rows as lines.
pub(in crate::runtime::savepoint) struct Export<W: Write> {
    layouts: HashMap<u32, Layout>,
    out: BufWriter<W>,
    lines: u64,
}

impl<W: Write> Export<W> {
    pub fn new(manifest: &Manifest, out: W) -> Self {
        let states = manifest.stages.iter().flat_map(|stage| &stage.states);
        Self {
            layouts: states.map(|state| (state.id, Layout::of(state))).collect(),
            out: BufWriter::new(out),
            lines: 0,
        }
    }

    pub fn row(&mut self, partition: u32, key: &[u8], value: &[u8]) -> Result<()> {
        let Some(layout) = self.layouts.get(&state_id_of(key)) else { return Ok(()) };
        let Some(fields) = layout.show(partition, key, value).map_err(|it| it.in_step(&layout.state.step))? else {
            return Ok(());
        };
        let (step, state) = (quoted(&layout.state.step), quoted(&layout.state.name));
        self.lines += 1;
        writeln!(self.out, "{{\"step\":{step},\"state\":{state},{fields}}}").map_err(failed)
    }

    pub fn finish(mut self) -> Result<u64> {
        self.out.flush().map_err(failed).map(|()| self.lines)
    }
}

impl Layout {
    /// The row's own fields. A timer has two rows and one line.
    fn show(&self, partition: u32, key: &[u8], value: &[u8]) -> Result<Option<String>> {
        let show = |encoding: &Encoding, key: &[u8]| {
            encoding.show(key).ok_or_else(|| {
                let cause = format_args!("a key in state `{}` is not {}", self.state.name, encoding.name);
                Error::new(ErrorKind::DataLoss, cause).with_remedy("give each key type of your own a name of its own")
            })
        };
        if let Form::Timers = self.form {
            let TimerRow { key, name, at, is_index } = TimerRow::read(key, value)?;
            let name = str::from_utf8(&name).map_or_else(|_| format!("{{\"hex\":{}}}", to_hex(&name)), quoted);
            let (key, at) = (show(&self.key, &key)?, at.as_millis());
            return Ok((!is_index).then(|| format!("\"key\":{key},\"timer\":{name},\"at\":{at}")));
        }
        let row = ValueRow::read(key, value)?;
        let mut fields = match self.state.is_per_task() {
            true => format!("\"task\":{partition}"),
            false => format!("\"key\":{}", show(&self.key, row.key)?),
        };
        if let Form::Map(entries) = &self.form {
            fields += &format!(",\"entry\":{}", show(entries, row.place)?);
        }
        fields += &match (&*self.state.codec, str::from_utf8(row.encoded)) {
            ("json", Ok(json)) if fits_in_a_line(json) => format!(",\"value\":{json}"),
            ("text", Ok(text)) => format!(",\"value\":{}", quoted(text)),
            _ => format!(",\"hex\":{}", to_hex(row.encoded)),
        };
        fields += &format!(",\"version\":{}", row.version);
        fields.extend(row.expiry.map(|expiry| format!(",\"expires\":{}", expiry.as_millis())));
        Ok(Some(fields))
    }
}

fn fits_in_a_line(json: &str) -> bool {
    json.trim() == json && !json.contains(['\n', '\r']) && serde_json::from_str::<IgnoredAny>(json).is_ok()
}

fn failed(error: std::io::Error) -> Error {
    Error::new(ErrorKind::Storage, format_args!("could not write the export: {error}"))
        .with_remedy("write it to a place with room")
}
