//! What every kind of handle can be told when it is declared.

/// Adds the options and [`States`](super::States) to a handle. `$path` leads to its cache, and `$value` is what it stores.
macro_rules! handle_options {
    (impl[$($generics:tt)*] $handle:ty, $value:ty, $($path:tt).+) => {
        impl<$($generics)*> $handle {
            /// Lets each value or element expire. What was stored without a TTL gets a full lifetime from about now.
            #[must_use]
            pub fn with_ttl(mut self, ttl: $crate::state::Ttl) -> Self {
                self.$($path).+.options.ttl = Some(ttl);
                self
            }

            /// Keeps one of these for the whole task, whatever the current key is. It cannot move to another partition
            /// count.
            #[must_use]
            pub fn per_task(mut self) -> Self {
                self.$($path).+.options.per_task = true;
                self
            }

            /// Like `per_task`, for a state that can be spread over other tasks.
            #[allow(dead_code, reason = "not every kind of handle is used this way")]
            pub(crate) fn spread(mut self, spread: $crate::state::portable::Spread) -> Self {
                self.$($path).+.options.spread = spread;
                self.per_task()
            }

            /// Sets the version of the stored type, which is 1 unless told. Raise it when the type's meaning changes.
            #[must_use]
            pub fn with_version(mut self, version: u32) -> Self {
                self.$($path).+.kind.format.version = version;
                self
            }

            /// Reads values of an older version with `codec`, and turns each into the present type when it is needed.
            #[must_use]
            pub fn with_migration<Old: 'static>(
                mut self,
                from_version: u32,
                codec: impl $crate::codec::Codec<Old>,
                migrate: impl Fn(Old) -> $value + 'static,
            ) -> Self {
                self.$($path).+.kind.format.add_migration(from_version, codec, migrate);
                self
            }

            /// Takes over what the same step stored under another name.
            #[must_use]
            pub fn renamed_from(mut self, name: impl Into<String>) -> Self {
                self.$($path).+.options.renamed_from = Some(name.into());
                self
            }

            /// Replaces the default policy, [`S3Fifo`](crate::state::S3Fifo), with those that `make` returns.
            #[must_use]
            pub fn with_eviction<P: $crate::state::EvictionPolicy>(mut self, make: impl Fn() -> P + 'static) -> Self {
                self.$($path).+.options.eviction = Some(Box::new(move || Box::new(make())));
                self
            }
        }

        impl<$($generics)*> $crate::state::States for $handle {
            fn visit(
                &mut self,
                f: &mut dyn FnMut(&mut dyn $crate::state::Managed) -> $crate::Result<()>,
            ) -> $crate::Result<()> {
                f(&mut self.$($path).+)
            }
        }
    };
}

pub(super) use handle_options;

use super::portable::Spread;
use super::{EvictionPolicy, Ttl};

#[derive(Default)]
pub struct Options {
    pub ttl: Option<Ttl>,
    pub per_task: bool,
    pub(crate) spread: Spread,
    pub renamed_from: Option<String>,
    pub eviction: Option<Box<dyn Fn() -> Box<dyn EvictionPolicy>>>,
}
