use super::{Downstream, Meta, Push};
use crate::graph::Role;
use crate::runtime::Effects;
use crate::{Result, Stream};

impl<T: Clone + 'static, K> Stream<T, K> {
    /// Gives two streams that each have every record.
    ///
    /// ```
    /// # use tidegate::Stream;
    /// # fn split(amounts: Stream<i64>) -> (Stream<i64>, Stream<i64>) {
    /// let (all, more) = amounts.fork();
    /// (all, more.filter(|amount| *amount < 0))
    /// # }
    /// ```
    #[track_caller]
    pub fn fork(self) -> (Self, Self) {
        let first: Self =
            self.then("fork", Role::Stateless, 2, |wiring| Ok(Box::new(Fork(wiring.output(0), wiring.output(1)))));
        let second = first.sibling(1);
        (first, second)
    }
}

struct Fork<T>(Downstream<T>, Downstream<T>);

impl<T: Clone> Push<T> for Fork<T> {
    fn push(&mut self, record: T, meta: &Meta<'_>, effects: &mut Effects) -> Result<()> {
        self.0.push(record.clone(), meta, effects)?;
        self.1.push(record, meta, effects)
    }
}
