//! The process functions behind windows.

mod counting;
mod keeper;
mod panes;
mod sessions;
mod shelf;
mod timed;

pub(super) use counting::Counting;
pub(super) use keeper::Keeper;
pub(super) use panes::Panes;
pub(super) use shelf::{NoRecords, Records, Shelf};
pub(super) use timed::Timed;

use crate::operators::Late;
use crate::operators::aggregate::Input;
use crate::{BoxError, Context, Key};

fn set_aside<K: Key, T: 'static, Total, Out>(
    input: Input<T, Total>,
    late: &Late<T>,
    ctx: &mut Context<'_, K, Out>,
) -> Result<(), BoxError> {
    let Input::Record(record) = input else { return Err("late records have been combined".into()) };
    late.send(record, ctx);
    Ok(())
}
