//! Every kind of state, as handles and as plain maps.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Timestamp;
use crate::codec::Json;
use crate::state::*;

pub type Key = Vec<u8>;

pub struct Handles {
    pub value: ValueState<u32>,
    pub list: ListState<u32>,
    pub map: MapState<(Vec<u8>, i16), u32>,
    pub sum: ReducingState<u64>,
    pub digits: AggregatingState<u32, (u32, u32)>,
    pub shared: ValueState<u32>,
    pub timers: Timers,
}

/// How the value, the list and the map expire.
#[derive(Clone, Copy, Debug, Default)]
pub struct Expiry {
    pub millis: Option<i64>,
    pub on_read: bool,
    pub by_wall_clock: bool,
}

impl Handles {
    pub fn new(expiry: Expiry) -> Self {
        let mut handles = Self {
            value: ValueState::new("value", Json),
            list: ListState::new("list", Json).with_eviction(Lru::default),
            map: MapState::new("map", Json),
            sum: ReducingState::new("sum", Json, |sum, more| *sum += more).with_eviction(Lru::default),
            digits: AggregatingState::new("digits", Json, |(count, last): &mut (u32, u32), input| {
                (*count, *last) = (*count + 1, input);
            }),
            shared: ValueState::new("shared", Json).per_task(),
            timers: Timers::new("timers"),
        };
        if let Some(millis) = expiry.millis {
            let clock = if expiry.by_wall_clock { Ttl::wall_clock } else { Ttl::event_time };
            let ttl = clock(Duration::from_millis(millis as u64));
            let ttl = if expiry.on_read { ttl.refreshed_on_read() } else { ttl };
            handles.value = handles.value.with_ttl(ttl);
            handles.list = handles.list.with_ttl(ttl);
            handles.map = handles.map.with_ttl(ttl);
        }
        handles
    }
}

impl States for Handles {
    fn visit(&mut self, f: &mut dyn FnMut(&mut dyn Managed) -> crate::Result<()>) -> crate::Result<()> {
        self.value.visit(f)?;
        self.list.visit(f)?;
        self.map.visit(f)?;
        self.sum.visit(f)?;
        self.digits.visit(f)?;
        self.shared.visit(f)?;
        self.timers.visit(f)
    }
}

/// A value and when it expires.
pub type Timed = (u32, i64);

#[derive(Clone, Default)]
pub struct OfKey {
    pub value: Option<Timed>,
    pub list: Vec<Timed>,
    pub map: BTreeMap<(Vec<u8>, i16), Timed>,
    pub sum: Option<u64>,
    pub digits: Option<(u32, u32)>,
}

impl OfKey {
    pub fn expire(&mut self, now: i64) {
        self.value.take_if(|(_, expiry)| *expiry <= now);
        self.list.retain(|(_, expiry)| *expiry > now);
        self.map.retain(|_, (_, expiry)| *expiry > now);
    }
}

#[derive(Clone, Default)]
pub struct Model {
    pub keys: BTreeMap<Key, OfKey>,
    pub shared: u32,
    pub timers: BTreeMap<(Key, Vec<u8>), Timestamp>,
    pub now: i64,
}

/// Short bytes that are often empty, prefixes of each other, or full of the bytes that encodings treat specially.
pub fn awkward_bytes(random: &mut fastrand::Rng, longest: usize) -> Vec<u8> {
    (0..random.usize(..=longest)).map(|_| [0, 1, 0xFF][random.usize(..3)]).collect()
}
