//! Async calls to other services.
//!
//! A record waits in the step's state until its call has ended, so a checkpoint holds it without waiting, and a restored
//! task calls again. Everything else is in memory, and is derived from that state between callbacks.

mod attempts;
mod options;
mod pending;
mod step;
mod turns;

use std::sync::Arc;

pub use options::{CallError, CallOptions};
use step::CallStep;

use crate::graph::Role;
use crate::{BoxError, Codec, Stream};

#[cfg(doctest)]
#[doc = include_str!("../../../../docs/async-calls.md")]
struct Manual;

impl<T: 'static, K> Stream<T, K> {
    /// Makes an async call for each record, and passes the record on with the reply, or with the error that is left once
    /// the retries are used up. Both keep the record's key and event time, so a later step can put the reply in state.
    ///
    /// Records with the same key are called one after another, in order. Others are called concurrently. A record is
    /// stored with `codec` until its call ends, and holds back the watermark until then.
    ///
    /// **A call can be made more than once**, though only one reply takes effect. The future runs on the task's thread,
    /// in a Tokio runtime, and must not block.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use tidegate::prelude::*;
    /// # async fn look_up(address: String) -> std::io::Result<String> { Ok(address) }
    /// # fn locate(addresses: Stream<String>) -> Stream<String> {
    /// addresses
    ///     .call("locate", Text, CallOptions::default().timeout(Duration::from_secs(2)), look_up)
    ///     .map(|(_address, country)| country.unwrap_or_else(|_| "unknown".into()))
    /// # }
    /// ```
    #[track_caller]
    pub fn call<R: 'static, E: Into<BoxError>, F: Future<Output = Result<R, E>> + 'static>(
        self,
        name: &str,
        codec: impl Codec<T>,
        options: CallOptions,
        call: impl Fn(T) -> F + Send + Sync + 'static,
    ) -> Stream<(T, Result<R, CallError>), K> {
        if let Some(option) = options.zero() {
            self.graph.borrow_mut().refuse(format_args!("the {option} of call `{name}` is zero"), "make it larger");
        }
        let role = Role::Stateful { states: pending::declarations(), shape: format!("calls in {}", codec.name()) };
        let codec: Arc<dyn Codec<T>> = Arc::new(codec);
        let call: Arc<step::Call<T, R>> = Arc::new(move |record| {
            let reply = call(record);
            Box::pin(async { reply.await.map_err(Into::into) })
        });
        self.then(name, role, 1, move |wiring| {
            let step = CallStep::new(codec.clone(), call.clone(), options, wiring);
            Ok(Box::new(wiring.add_step(step)))
        })
    }
}
