//! Finds the session that a record belongs to.
//!
//! A session's id is the start that it was founded with. A key's sessions never touch, so their ids are in time order.

use std::ops::Bound::{Excluded, Unbounded};

use super::keeper::{Id, Rows};
use crate::window::Window;
use crate::{Aggregate, BoxError, Context, Key, Result};

/// Merges all sessions that touch `window` into the earliest, and returns its id, or else a new one. `absorbed` is told
/// of the others.
pub(super) fn join<'a, K: Key, T, A: Aggregate<T>, Out>(
    window: Window,
    rows: &mut Rows<A::Total>,
    aggregate: &A,
    ctx: &mut Context<'a, K, Out>,
    absorbed: impl Fn(Id, &mut Context<'a, K, Out>) -> Result<()>,
) -> Result<Id, BoxError> {
    let own = (window.start.as_millis(), 0);
    let mut kept = rows.last_in(ctx, ..=own)?.filter(|(_, row)| row.window.end >= window.start).map(|(id, _)| *id);
    loop {
        let next = rows.first_in(ctx, (Excluded(kept.unwrap_or(own)), Unbounded))?;
        let Some(next) = next.filter(|(_, row)| row.window.start <= window.end).map(|(id, _)| *id) else {
            return Ok(kept.unwrap_or(own));
        };
        let id = *kept.get_or_insert(next);
        if id != next
            && let Some(other) = rows.remove(ctx, &next)?
            && let Some(row) = rows.get_mut(ctx, &id)?
        {
            aggregate.merge(&mut row.total, &other.total)?;
            row.window = row.window.cover(other.window);
            row.progress.records += other.progress.records;
            row.progress.unreported += other.progress.unreported;
            absorbed(next, ctx)?;
        }
    }
}
