//! The aggregates that come ready, and the codecs of their totals.

use std::cmp::Ordering;
use std::marker::PhantomData;

use super::Aggregate;
use crate::codec::varint::{read_bytes, write_bytes};
use crate::{BoxError, Codec};

pub(crate) struct Count;

impl<T> Aggregate<T> for Count {
    type Total = u64;

    fn first(&self, _: &T) -> Result<u64, BoxError> {
        Ok(1)
    }

    fn merge(&self, total: &mut u64, other: &u64) -> Result<(), BoxError> {
        *total += other;
        Ok(())
    }
}

/// What `sum` can add up: `i64`, `u64`, `i128`, `u128` and `f64`. A sum that overflows is an error.
pub trait Number: Copy + Default + Send + Sync + 'static + sealed::Arithmetic {}

mod sealed {
    pub trait Arithmetic: Sized {
        const NAME: &str;
        fn plus(self, other: Self) -> Option<Self>;
        fn write(self, out: &mut Vec<u8>);
        fn read(bytes: &[u8]) -> Option<Self>;
    }
}

macro_rules! numbers {
    ($($number:ty: $plus:expr),*) => {$(
        impl Number for $number {}

        impl sealed::Arithmetic for $number {
            const NAME: &str = stringify!($number);

            #[inline]
            fn plus(self, other: Self) -> Option<Self> {
                $plus(self, other)
            }

            fn write(self, out: &mut Vec<u8>) {
                out.extend_from_slice(&self.to_le_bytes());
            }

            fn read(bytes: &[u8]) -> Option<Self> {
                bytes.try_into().ok().map(Self::from_le_bytes)
            }
        }
    )*};
}

numbers!(i64: i64::checked_add, u64: u64::checked_add, i128: i128::checked_add, u128: u128::checked_add);
numbers!(f64: |one: f64, other: f64| Some(one + other).filter(|sum| sum.is_finite()));

pub(crate) struct LittleEndian;

impl<N: Number> Codec<N> for LittleEndian {
    fn name(&self) -> &str {
        N::NAME
    }

    fn encode(&self, number: &N, out: &mut Vec<u8>) -> Result<(), BoxError> {
        number.write(out);
        Ok(())
    }

    fn decode(&self, bytes: &[u8]) -> Result<N, BoxError> {
        N::read(bytes).ok_or_else(|| format!("{} bytes are no {}", bytes.len(), N::NAME).into())
    }
}

pub(crate) struct Sum<F>(pub F);

impl<T, N: Number, F: Fn(&T) -> N + Send + Sync + 'static> Aggregate<T> for Sum<F> {
    type Total = N;

    fn first(&self, record: &T) -> Result<N, BoxError> {
        plus(N::default(), self.0(record))
    }

    fn merge(&self, total: &mut N, other: &N) -> Result<(), BoxError> {
        *total = plus(*total, *other)?;
        Ok(())
    }
}

#[inline]
fn plus<N: Number>(one: N, other: N) -> Result<N, BoxError> {
    one.plus(other).ok_or_else(|| format!("the sum is out of the range of {}", N::NAME).into())
}

fn compare<V: PartialOrd>(one: &V, other: &V) -> Result<Ordering, BoxError> {
    Ok(one.partial_cmp(other).ok_or("a value has no place in the order, as with NaN")?)
}

fn comparable<V: PartialOrd>(value: V) -> Result<V, BoxError> {
    compare(&value, &value).map(|_| value)
}

/// The least or the greatest value.
pub(crate) struct Extreme<F> {
    pub value: F,
    /// How a value that wins compares with the one that it replaces.
    pub wins: Ordering,
}

impl<T, V: PartialOrd + Clone + 'static, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Extreme<F> {
    type Total = V;

    fn first(&self, record: &T) -> Result<V, BoxError> {
        comparable((self.value)(record))
    }

    fn merge(&self, total: &mut V, other: &V) -> Result<(), BoxError> {
        if compare(other, total)? == self.wins {
            total.clone_from(other);
        }
        Ok(())
    }
}

/// The greatest values, greatest first.
pub(crate) struct Top<F> {
    pub value: F,
    pub count: usize,
}

impl<F> Top<F> {
    fn place<V: PartialOrd + Clone>(&self, top: &mut Vec<V>, value: &V) {
        let place = top.partition_point(|kept| kept >= value);
        if place < self.count {
            top.truncate(self.count - 1);
            top.insert(place, value.clone());
        }
    }
}

impl<T, V: PartialOrd + Clone + 'static, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Top<F> {
    type Total = Vec<V>;

    fn first(&self, record: &T) -> Result<Vec<V>, BoxError> {
        let mut top = Vec::new();
        self.add(&mut top, record).map(|()| top)
    }

    fn merge(&self, top: &mut Vec<V>, other: &Vec<V>) -> Result<(), BoxError> {
        other.iter().for_each(|value| self.place(top, value));
        Ok(())
    }

    fn add(&self, top: &mut Vec<V>, record: &T) -> Result<(), BoxError> {
        self.place(top, &comparable((self.value)(record))?);
        Ok(())
    }
}

/// A list of what another codec writes.
pub(crate) struct Many<C> {
    name: String,
    each: C,
}

impl<C> Many<C> {
    pub fn of<V>(each: C) -> Self
    where
        C: Codec<V>,
    {
        Self { name: format!("list of {}", each.name()), each }
    }
}

impl<V, C: Codec<V>> Codec<Vec<V>> for Many<C> {
    fn name(&self) -> &str {
        &self.name
    }

    fn encode(&self, values: &Vec<V>, out: &mut Vec<u8>) -> Result<(), BoxError> {
        let mut bytes = Vec::new();
        values.iter().try_for_each(|value| {
            bytes.clear();
            self.each.encode(value, &mut bytes).map(|()| write_bytes(&bytes, out))
        })
    }

    fn decode(&self, mut bytes: &[u8]) -> Result<Vec<V>, BoxError> {
        std::iter::from_fn(|| (!bytes.is_empty()).then(|| self.each.decode(read_bytes(&mut bytes)?))).collect()
    }
}

pub(crate) struct Reduce<F>(pub F);

impl<T: Clone + 'static, F: Fn(&mut T, &T) + Send + Sync + 'static> Aggregate<T> for Reduce<F> {
    type Total = T;

    fn first(&self, record: &T) -> Result<T, BoxError> {
        Ok(record.clone())
    }

    fn merge(&self, total: &mut T, other: &T) -> Result<(), BoxError> {
        self.0(total, other);
        Ok(())
    }

    fn add(&self, total: &mut T, record: &T) -> Result<(), BoxError> {
        self.merge(total, record)
    }
}

/// Takes records one by one. It must be kept from steps that merge totals.
pub(crate) struct Fold<F, A>(F, PhantomData<fn() -> A>);

impl<F, A> Fold<F, A> {
    pub fn new(fold: F) -> Self {
        Self(fold, PhantomData)
    }
}

impl<T, A: Default + Clone + 'static, F: Fn(&mut A, &T) + Send + Sync + 'static> Aggregate<T> for Fold<F, A> {
    type Total = A;

    fn first(&self, record: &T) -> Result<A, BoxError> {
        let mut total = A::default();
        self.0(&mut total, record);
        Ok(total)
    }

    fn merge(&self, _: &mut A, _: &A) -> Result<(), BoxError> {
        Err("a fold cannot be merged".into())
    }

    fn add(&self, total: &mut A, record: &T) -> Result<(), BoxError> {
        self.0(total, record);
        Ok(())
    }
}
