//! State that combines what is added to it, in place.

use super::options::handle_options;
use super::{Access, ValueState};
use crate::Result;
use crate::codec::Codec;

type Fold<Total, In> = Box<dyn Fn(&mut Total, In)>;

/// For each key, all added values combined into one of the same type.
///
/// ```
/// use tidegate::codec::Json;
/// use tidegate::state::{ReducingState, Sandbox};
///
/// let mut sandbox = Sandbox::new(|| ReducingState::new("highest", Json, |top: &mut u32, bid| *top = bid.max(*top)))?;
/// let (highest, ctx) = &mut sandbox.key(b"lot 7");
/// highest.add(ctx, 30)?;
/// assert_eq!(highest.add(ctx, 20)?, &30);
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct ReducingState<T: 'static> {
    total: ValueState<T>,
    reduce: Fold<T, T>,
}

handle_options!(impl[T: 'static] ReducingState<T>, T, total.0);

impl<T: 'static> ReducingState<T> {
    /// Declares a state. A key's first value is kept as it is, and `reduce` folds each later one into it.
    pub fn new(name: impl Into<String>, codec: impl Codec<T>, reduce: impl Fn(&mut T, T) + 'static) -> Self {
        Self { total: ValueState::new(name, codec), reduce: Box::new(reduce) }
    }

    /// Adds a value for the current key, and returns the result so far.
    #[inline]
    pub fn add<'a>(&mut self, ctx: &mut impl Access<'a>, value: T) -> Result<&T> {
        let mut value = Some(value);
        let total = self.total.or_insert_with(ctx, || value.take().expect("this is called at most once"))?;
        if let Some(value) = value {
            (self.reduce)(total, value);
        }
        Ok(total)
    }
}

/// For each key, all added inputs folded into a total of another type.
///
/// ```
/// use tidegate::codec::Json;
/// use tidegate::state::{AggregatingState, Sandbox};
///
/// let add = |(count, sum): &mut (u32, f64), price: f64| (*count, *sum) = (*count + 1, *sum + price);
/// let mut sandbox = Sandbox::new(move || AggregatingState::new("prices", Json, add))?;
/// let (prices, ctx) = &mut sandbox.key(b"tea");
/// prices.add(ctx, 2.0)?;
/// assert_eq!(prices.add(ctx, 4.0)?, &(2, 6.0));
/// # Ok::<(), tidegate::Error>(())
/// ```
pub struct AggregatingState<In, Total: 'static> {
    total: ValueState<Total>,
    fold: Fold<Total, In>,
}

handle_options!(impl[In: 'static, Total: 'static] AggregatingState<In, Total>, Total, total.0);

impl<In, Total: Default + 'static> AggregatingState<In, Total> {
    /// Declares a state. A key's total starts as the default, and `fold` adds each input to it.
    pub fn new(name: impl Into<String>, codec: impl Codec<Total>, fold: impl Fn(&mut Total, In) + 'static) -> Self {
        Self { total: ValueState::new(name, codec), fold: Box::new(fold) }
    }

    /// Adds an input for the current key, and returns the total so far.
    #[inline]
    pub fn add<'a>(&mut self, ctx: &mut impl Access<'a>, input: In) -> Result<&Total> {
        let total = self.total.or_default(ctx)?;
        (self.fold)(total, input);
        Ok(total)
    }
}

macro_rules! total_methods {
    (impl[$($generics:tt)*] $handle:ty, $total:ty) => {
        impl<$($generics)*> $handle {
            /// The current key's result, if anything was added.
            #[inline]
            pub fn get<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<&$total>> {
                self.total.get(ctx)
            }

            /// Removes the current key's result and returns it.
            pub fn take<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<Option<$total>> {
                self.total.take(ctx)
            }

            /// Removes the current key's result, without reading it.
            pub fn clear<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<()> {
                self.total.clear(ctx)
            }
        }
    };
}

total_methods!(impl[T: 'static] ReducingState<T>, T);
total_methods!(impl[In, Total: 'static] AggregatingState<In, Total>, Total);
