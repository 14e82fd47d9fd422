//! Windows by brute force.

use std::collections::BTreeMap;

use tidegate::prelude::*;
use tidegate::window::{Assigner, Window, Windows};

use super::bench::{Event, ms, result};
use crate::basics::{at, sorted};

/// All events are dated within this of the epoch.
const RANGE: i64 = 600;

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Tumbling { size: i64, offset: i64 },
    Sliding { size: i64, slide: i64, offset: i64 },
    Session { gap: i64 },
    OwnGaps,
    Assigned,
    Global,
}

fn own_gap(event: &Event) -> i64 {
    1 + event.value * 7 % 23
}

/// None, one or several windows, which need not hold the record's time.
fn own_windows(event: &Event) -> Vec<(i64, i64)> {
    let base = event.time.div_euclid(16) * 16;
    [(base, base + 40), (base - 16, base), (base, base + 40), (base, base + 8)][..event.value as usize % 5].to_vec()
}

struct Own;

impl Assigner<Event> for Own {
    fn name(&self) -> String {
        "own".into()
    }

    fn assign(&self, event: &Event, _: Timestamp) -> Result<Vec<Window>, BoxError> {
        Ok(own_windows(event).into_iter().map(|(start, end)| Window { start: at(start), end: at(end) }).collect())
    }
}

impl Shape {
    pub fn windows(self) -> Windows<Event> {
        match self {
            Self::Tumbling { size, offset } => Tumbling::of(ms(size)).offset(ms(offset)).into(),
            Self::Sliding { size, slide, offset } => Sliding::of(ms(size), ms(slide)).offset(ms(offset)).into(),
            Self::Session { gap } => Session::with_gap(ms(gap)).into(),
            Self::OwnGaps => Session::with_gap_of(|event| ms(own_gap(event))),
            Self::Assigned => Windows::assigned_by(Own),
            Self::Global => Global.into(),
        }
    }

    pub fn merges(self) -> bool {
        matches!(self, Self::Session { .. } | Self::OwnGaps)
    }

    /// The watermark that closes a window with this end.
    pub fn closes(self, end: i64) -> i64 {
        if self.merges() { end } else { end - 1 }
    }

    fn assign(self, event: &Event) -> Vec<(i64, i64)> {
        match self {
            Self::Tumbling { size, offset } => Self::Sliding { size, slide: size, offset }.assign(event),
            Self::Sliding { size, slide, offset } => (-RANGE..RANGE)
                .filter(|start| (start - offset) % slide == 0 && (*start..start + size).contains(&event.time))
                .map(|start| (start, start + size))
                .collect(),
            Self::Session { gap } => vec![(event.time, event.time + gap)],
            Self::OwnGaps => vec![(event.time, event.time + own_gap(event))],
            Self::Assigned => own_windows(event),
            Self::Global => vec![(i64::MIN, i64::MAX)],
        }
    }
}

pub struct Expected {
    pub finals: Vec<(u32, Windowed<Vec<Event>>)>,
    pub late: Vec<Event>,
    /// The least of the partitions' watermarks at their ends.
    pub watermark: i64,
}

/// Each partition must start with two equal events of key 0, which give it a watermark.
pub fn expect(shape: Shape, lateness: i64, out_of_order: i64, partitions: &[Vec<Event>]) -> Expected {
    let (mut windows, mut late) = (BTreeMap::<_, Vec<Event>>::new(), Vec::new());
    let watermark_after = |events: &[Event]| events.iter().map(|it| it.time).max().unwrap() - out_of_order - 1;
    for partition in partitions {
        for (index, event) in partition.iter().enumerate().filter(|(_, event)| event.key != 0) {
            let (expired, mut own) = (watermark_after(&partition[..index]) - lateness, sorted(shape.assign(event)));
            let has_windows = !own.is_empty();
            own.dedup();
            own.retain(|(_, end)| if shape.merges() { event.time > expired } else { end - 1 > expired });
            late.extend((has_windows && own.is_empty()).then(|| event.clone()));
            own.iter()
                .for_each(|(start, end)| windows.entry((event.key, *start, *end)).or_default().push(event.clone()));
        }
    }
    let mut finals = Vec::<(u32, Windowed<Vec<Event>>)>::new();
    for ((key, start, end), events) in windows {
        match finals.last_mut() {
            Some((last_key, last)) if shape.merges() && *last_key == key && at(start) <= last.window.end => {
                last.window.end = last.window.end.max(at(end));
                last.value.extend(events);
            }
            _ => finals.push((key, result(start, end, Firing::Final, events))),
        }
    }
    let watermark = partitions.iter().map(|partition| watermark_after(partition)).min().unwrap();
    Expected { finals, late: sorted(late), watermark }
}
