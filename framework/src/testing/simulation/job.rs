//! The simulated job, its input, and what one uninterrupted run makes of it.
//!
//! The first stage keeps a running total for each user, and forgets it now and then. The second sums amounts by item in
//! event-time windows, so it depends on timers and on watermarks across a shuffle.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::prelude::*;
use crate::testing::TestTopic;

const WINDOW: i64 = 100;
const DISORDER: i64 = 30;
/// An event with this amount fails after it has changed state.
const POISON: u64 = 13;

/// An item and an amount.
type Event = (u64, u64);
/// What kind of result it is, its key, its place among the key's results, and its value.
pub(super) type Row = (char, u64, i64, u64);

pub(super) struct Topics {
    pub events: TestTopic<Event>,
    pub results: TestTopic<Row>,
    pub dead: TestTopic<Vec<u8>>,
}

pub(super) fn build(job: &Job, topics: &Topics, second_stage: u32) {
    job.dead_letters(topics.dead.sink());
    let source = topics.events.source().out_of_order(Duration::from_millis(DISORDER as u64));
    let (events, more) = job.keyed_source("read", source).fork();
    let by_item = events.key_by("by-item", Json, |(item, _)| *item).partitions(second_stage);
    by_item.process("windows", Windows).sink("write-windows", topics.results.sink());
    more.process("totals", Totals).sink("write-totals", topics.results.sink());
}

struct Totals;

impl Process for Totals {
    type Key = u64;
    type In = Event;
    type Out = Row;
    type State = ValueState<u64>;

    fn state(&self) -> Self::State {
        ValueState::new("total", Json)
    }

    fn on_record(
        &self,
        (_, amount): Event,
        total: &mut Self::State,
        ctx: &mut Context<'_, u64, Row>,
    ) -> Result<(), BoxError> {
        let sum = total.or_default(ctx)?;
        *sum += amount;
        ctx.emit(('t', *ctx.key(), ctx.timestamp().as_millis(), *sum));
        if sum.is_multiple_of(3) {
            total.take(ctx)?;
        }
        if amount == POISON { Err("poison".into()) } else { Ok(()) }
    }
}

struct Windows;

impl Process for Windows {
    type Key = u64;
    type In = Event;
    type Out = Row;
    type State = ValueState<BTreeMap<i64, u64>>;

    fn state(&self) -> Self::State {
        ValueState::new("sums", Json)
    }

    fn on_record(
        &self,
        (_, amount): Event,
        sums: &mut Self::State,
        ctx: &mut Context<'_, u64, Row>,
    ) -> Result<(), BoxError> {
        let window = ctx.timestamp().as_millis() / WINDOW;
        *sums.or_default(ctx)?.entry(window).or_default() += amount;
        Ok(ctx.set_timer(window.to_string(), Timestamp::from_millis((window + 1) * WINDOW - 1))?)
    }

    fn on_timer(&self, timer: &str, sums: &mut Self::State, ctx: &mut Context<'_, u64, Row>) -> Result<(), BoxError> {
        let (window, open) = (timer.parse()?, sums.or_default(ctx)?);
        ctx.emit(('w', *ctx.key(), window, open.remove(&window).ok_or("the window is gone")?));
        if open.is_empty() {
            sums.take(ctx)?;
        }
        Ok(())
    }
}

#[derive(Default)]
pub(super) struct Model {
    now: i64,
    totals: BTreeMap<u64, u64>,
    windows: BTreeMap<(u64, i64), u64>,
    rows: Vec<Row>,
    pub poisoned: usize,
}

impl Model {
    pub fn produce(&mut self, topics: &Topics, random: &mut fastrand::Rng) -> Result<()> {
        self.now += random.i64(0..5);
        let (user, item, time) = (random.u64(..40), random.u64(..10), self.now + random.i64(0..=DISORDER));
        let amount = if random.u8(..100) == 0 { POISON } else { random.u64(1..POISON) };
        topics
            .events
            .write(Record::new((item, amount)).with_key(&user).with_timestamp(Timestamp::from_millis(time)))?;
        if amount == POISON {
            self.poisoned += 1;
            return Ok(());
        }
        *self.windows.entry((item, time / WINDOW)).or_default() += amount;
        let total = self.totals.remove(&user).unwrap_or_default() + amount;
        self.totals.extend((!total.is_multiple_of(3)).then_some((user, total)));
        self.rows.push(('t', user, time, total));
        Ok(())
    }

    /// All results, once event time has passed the last window.
    pub fn results(&self) -> Vec<Row> {
        let windows = self.windows.iter().map(|(&(item, window), &sum)| ('w', item, window, sum));
        let mut rows: Vec<_> = self.rows.iter().copied().chain(windows).collect();
        rows.sort_unstable();
        rows
    }
}
