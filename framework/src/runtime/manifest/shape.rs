//! Reads a state's shape, which for a keyed step starts `keys: <encoding> by <partitioner>;`.

use super::StateRecord;
use crate::Partitioner;

impl StateRecord {
    /// The name of the keys' encoding, that of their partitioner, and the step's parameters.
    fn parts(&self) -> Option<(&str, &str, &str)> {
        let (keys, parameters) = self.shape.strip_prefix("keys: ")?.split_once(';')?;
        keys.rsplit_once(" by ").map(|(encoding, partitioner)| (encoding, partitioner, parameters))
    }

    pub fn key_encoding(&self) -> &str {
        self.parts().map_or("unit", |(encoding, ..)| encoding)
    }

    pub fn partitioner(&self) -> Partitioner {
        match self.parts() {
            Some((_, name, _)) if name == Partitioner::Crc32.name() => Partitioner::Crc32,
            _ => Partitioner::Murmur2,
        }
    }

    /// The shape, as far as it matters once rows are placed anew.
    pub(super) fn shape_anywhere(&self) -> String {
        self.parts().map_or_else(|| self.shape.clone(), |(encoding, _, rest)| format!("keys: {encoding};{rest}"))
    }

    /// Whether there is one of it for a task, and not for each key.
    pub fn is_per_task(&self) -> bool {
        self.kind.starts_with("task ")
    }

    pub fn is_timers(&self) -> bool {
        self.kind == "timers"
    }
}
