//! Keeps each key's partial matches, and the records that they have taken.
//!
//! A record is stored once, however many partial matches take it, and only those that change are written. A key has
//! records and timers only while it has partial matches.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;

use super::partial::{Offer, Partial};
use super::{Match, Pattern};
use crate::codec::Protobuf;
use crate::operators::Numbers;
use crate::state::MapState;
use crate::{BoxError, Codec, Context, Error, ErrorKind, Key, Process, Result, SideOutput, Timestamp};

pub(super) struct Matcher<K, T> {
    pub pattern: Pattern<T>,
    pub codec: Arc<dyn Codec<T>>,
    pub outlets: Outlets<T>,
    pub keys: PhantomData<fn(K)>,
}

pub(super) struct Outlets<T> {
    pub timed_out: Option<SideOutput<Match<T>>>,
    pub overflow: Option<SideOutput<Match<T>>>,
    pub limit: usize,
}

type Records<T> = MapState<u64, T>;
type State<T> = (MapState<u64, Partial>, Records<T>, Numbers);
type Ctx<'a, K, T> = Context<'a, K, Match<T>>;

/// A partial match while a callback works on it.
struct Candidate {
    partial: Partial,
    /// What it is stored under, unless it is new.
    id: Option<u64>,
    has_changed: bool,
    /// Whether it has just become a match.
    is_found: bool,
}

impl<K: Key, T: Clone + 'static> Process for Matcher<K, T> {
    type Key = K;
    type In = T;
    type Out = Match<T>;
    type State = State<T>;

    fn state(&self) -> State<T> {
        (MapState::new("partial-matches", Protobuf), MapState::new("records", self.codec.clone()), Numbers::new())
    }

    fn on_record(&self, record: T, state: &mut State<T>, ctx: &mut Ctx<'_, K, T>) -> Result<(), BoxError> {
        let mut candidates = load(state, ctx)?;
        let (_, records, numbers) = state;
        let (number, now) = (numbers.next(ctx)?, ctx.timestamp());
        let offer = Offer::new(&self.pattern, &record, number);
        let (mut longer, mut recall) = (Vec::new(), |partial: &Partial| self.recall(partial, records, ctx));
        for Candidate { partial, has_changed, is_found, .. } in &mut candidates {
            let had_matched = partial.has_matched;
            *has_changed = offer.to(partial, &mut recall, &mut longer)?;
            *is_found = partial.has_matched && !had_matched;
        }
        let deadline = self.pattern.within.map_or(Timestamp::MAX, |time| now.previous() + time);
        offer.to(&mut Partial::empty(&self.pattern, deadline.as_millis()), &mut recall, &mut longer)?;

        if !longer.is_empty() {
            records.insert(ctx, number, record)?;
        }
        let new = |partial: Partial| Candidate { id: None, has_changed: true, is_found: partial.has_matched, partial };
        candidates.extend(longer.into_iter().map(new));
        self.emit_found(&mut candidates, records, ctx)?;
        self.keep_to_limit(&mut candidates, records, ctx)?;
        Ok(store(candidates, state, ctx)?)
    }

    fn on_timer(&self, _: &str, state: &mut State<T>, ctx: &mut Ctx<'_, K, T>) -> Result<(), BoxError> {
        let (mut candidates, now) = (load(state, ctx)?, ctx.timestamp().as_millis());
        let is_up = |candidate: &&mut Candidate| candidate.partial.deadline == now;
        for candidate in candidates.iter_mut().filter(is_up) {
            candidate.is_found = candidate.partial.awaits_the_end();
        }
        self.emit_found(&mut candidates, &mut state.1, ctx)?;
        for Candidate { partial, is_found, .. } in candidates.iter_mut().filter(is_up) {
            if let Some(output) =
                self.outlets.timed_out.filter(|_| !(*is_found || partial.has_matched || partial.is_over()))
            {
                let so_far = self.recall(partial, &mut state.1, ctx)?;
                ctx.emit_to(output, so_far);
            }
            partial.close();
        }
        Ok(store(candidates, state, ctx)?)
    }

    fn after_failed_timer(&self, _: &str, state: &mut State<T>, ctx: &mut Ctx<'_, K, T>) -> Result<(), BoxError> {
        let (mut candidates, now) = (load(state, ctx)?, ctx.timestamp().as_millis());
        candidates.iter_mut().filter(|it| it.partial.deadline == now).for_each(|it| it.partial.close());
        Ok(store(candidates, state, ctx)?)
    }
}

impl<K: Key, T: Clone + 'static> Matcher<K, T> {
    fn recall(&self, partial: &Partial, records: &mut Records<T>, ctx: &mut Ctx<'_, K, T>) -> Result<Match<T>> {
        let taken = partial.steps.iter().zip(&partial.records).map(|(step, number)| {
            let lost = || Error::storage("read a partial match", "one of its records is gone");
            Ok((
                self.pattern.steps[usize::from(*step)].name.into(),
                records.get(ctx, number)?.ok_or_else(lost)?.clone(),
            ))
        });
        taken.collect::<Result<_>>().map(Match)
    }

    /// Emits the matches in their order. Each may discard partial matches, and the matches after it.
    fn emit_found(
        &self,
        candidates: &mut [Candidate],
        records: &mut Records<T>,
        ctx: &mut Ctx<'_, K, T>,
    ) -> Result<()> {
        let mut found: Vec<usize> = (0..candidates.len()).filter(|index| candidates[*index].is_found).collect();
        found.sort_unstable_by_key(|index| candidates[*index].partial.precedence());
        for index in found {
            let Candidate { partial, is_found: true, .. } = &candidates[index] else { continue };
            let (whole, skipped) = (self.recall(partial, records, ctx)?, partial.skipped(&self.pattern));
            ctx.emit(whole);
            if !skipped.is_empty() {
                for candidate in candidates.iter_mut().filter(|other| skipped.contains(&other.partial.records[0])) {
                    candidate.is_found = false;
                    candidate.partial.close();
                }
            }
        }
        Ok(())
    }

    fn keep_to_limit(
        &self,
        candidates: &mut [Candidate],
        records: &mut Records<T>,
        ctx: &mut Ctx<'_, K, T>,
    ) -> Result<()> {
        let limit = self.outlets.limit;
        let open = candidates.iter_mut().map(|candidate| &mut candidate.partial).filter(|partial| !partial.is_over());
        let (mut excess, mut rest): (Vec<_>, Vec<_>) = open.partition(|partial| partial.records.len() > limit);
        if rest.len() > limit {
            rest.sort_unstable_by(|one, other| one.precedence().cmp(&other.precedence()));
            excess.extend(rest.drain(..rest.len() - limit));
        }
        for partial in excess {
            let output = self.outlets.overflow.ok_or_else(|| {
                let cause = format_args!("a key would have more than {limit} partial matches, or records in one");
                Error::new(ErrorKind::Callback, cause)
                    .with_remedy("raise the pattern's `limit`, or give up the oldest with `overflow_to`")
            })?;
            let so_far = self.recall(partial, records, ctx)?;
            ctx.emit_to(output, so_far);
            partial.close();
        }
        Ok(())
    }
}

fn load<K, T>((partials, ..): &mut State<T>, ctx: &mut Ctx<'_, K, T>) -> Result<Vec<Candidate>> {
    let stored = |(id, partial): (&u64, &Partial)| Candidate {
        partial: partial.clone(),
        id: Some(*id),
        has_changed: false,
        is_found: false,
    };
    Ok(partials.iter(ctx)?.map(stored).collect())
}

/// Writes what has changed, and removes the records and timers that only finished partial matches needed.
fn store<K: Key, T>(candidates: Vec<Candidate>, state: &mut State<T>, ctx: &mut Ctx<'_, K, T>) -> Result<()> {
    let (partials, records, numbers) = state;
    let (over, open): (Vec<_>, Vec<_>) = candidates.into_iter().partition(|candidate| candidate.partial.is_over());
    let mut unused: BTreeSet<u64> = over.iter().flat_map(|over| &over.partial.records).copied().collect();
    let stored_deadlines = |candidates: &[Candidate]| -> BTreeSet<i64> {
        candidates.iter().filter(|candidate| candidate.id.is_some()).map(|stored| stored.partial.deadline).collect()
    };
    let mut unused_timers = stored_deadlines(&over);
    for id in over.iter().filter_map(|over| over.id) {
        partials.remove(ctx, &id)?;
    }
    for Candidate { partial, id, has_changed, .. } in open {
        unused_timers.remove(&partial.deadline);
        if !unused.is_empty() {
            partial.records.iter().for_each(|number| _ = unused.remove(number));
        }
        if id.is_none() && partial.records.len() == 1 && partial.deadline != i64::MAX {
            ctx.set_timer(timer_name(partial.deadline), Timestamp::from_millis(partial.deadline))?;
        }
        if has_changed {
            let id = id.map_or_else(|| numbers.next(ctx), Ok)?;
            partials.insert(ctx, id, partial)?;
        }
    }
    unused.iter().try_for_each(|number| records.remove(ctx, number).map(drop))?;
    unused_timers.into_iter().try_for_each(|deadline| ctx.cancel_timer(timer_name(deadline)))
}

fn timer_name(deadline: i64) -> String {
    format!("up-{deadline}")
}
