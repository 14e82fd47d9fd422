use std::time::Duration;

use super::{Kind, Refusal, Windows, check_overlap, positive_millis};

/// Windows of a number of records, taken in the order in which they arrive. No record is late.
///
/// A result's window runs from its earliest record to a millisecond after its latest.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    pub(crate) size: u64,
    pub(crate) slide: u64,
    pub(crate) timeout: Option<Duration>,
}

impl Counted {
    /// A result for every `size` records of a key.
    pub fn of(size: u32) -> Self {
        Self::sliding(size, size)
    }

    /// After every `slide` records of a key, a result for its last `size`, or as many as it has had.
    pub fn sliding(size: u32, slide: u32) -> Self {
        Self { size: size.into(), slide: slide.into(), timeout: None }
    }

    /// Once the watermark is this far past a key's latest record, gives a result for the window that it has not filled,
    /// and forgets the key. Otherwise that window waits for ever.
    pub fn or_after(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    fn checked(self) -> Result<Self, Refusal> {
        if self.size == 0 || self.slide == 0 {
            return Err(Refusal { cause: "the windows count to zero".into(), remedy: "give 1 record or more" });
        }
        self.timeout.map(|timeout| positive_millis("the windows' timeout", timeout)).transpose()?;
        check_overlap(self.size, self.slide).map(|()| self)
    }
}

impl<T> From<Counted> for Windows<T> {
    fn from(counted: Counted) -> Self {
        Self(counted.checked().map(Kind::Counted))
    }
}
