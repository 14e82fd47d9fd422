/// What is known of an existing topic.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TopicInfo {
    /// Differs between two topics that had the same name at different times.
    pub id: String,
    /// How many partitions it has.
    pub partitions: u32,
    /// The most bytes of key, value and headers that one message may have.
    pub max_message_bytes: usize,
}

/// What one of the job's own topics must keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Retention {
    /// Every message, until the job trims it.
    UntilTrimmed,
    /// The latest message of each key.
    LatestPerKey,
}

/// The offsets that bound a partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The first offset that has not been deleted.
    pub start: u64,
    /// The first offset of the oldest open transaction, or `end` if there is none.
    pub stable_end: u64,
    /// The offset that the next message will get.
    pub end: u64,
}
