//! Catches a job's requests at the broker's proxy.

use std::sync::{Arc, OnceLock};

use tidegate_integration_tests::{Api, Fate, Worker, eventually};

use crate::fixture::Fixture;

/// Something that happens once, shared between a test and the proxy's threads.
#[derive(Clone, Default)]
pub struct Latch(Arc<OnceLock<()>>);

impl Latch {
    /// Returns whether it was not set before.
    pub fn set(&self) -> bool {
        self.0.set(()).is_ok()
    }

    pub fn is_set(&self) -> bool {
        self.0.get().is_some()
    }

    /// Holds a request until the latch is set.
    pub fn then_pass(&self) -> Fate {
        self.0.wait();
        Fate::Pass
    }

    #[track_caller]
    pub fn await_from(&self, worker: &mut Worker) {
        eventually("the worker sends the awaited request", || {
            worker.assert_running();
            self.is_set()
        });
    }
}

impl Fixture<'_> {
    /// A worker that reaches the broker only through its proxy.
    pub fn proxied_worker(&self) -> Worker {
        let mut worker = self.worker();
        worker.set("kafka.brokers", self.broker.proxy().address()).set("kafka.properties.client_id", &self.name);
        worker
    }

    /// Decides the fate of every request of the job's proxied workers.
    pub fn intercept(&self, rule: impl Fn(Api) -> Fate + Send + Sync + 'static) {
        self.broker.proxy().intercept(&self.name, rule);
    }

    /// Decides the fate of the requests of some kinds. The latch is set by the first of them.
    pub fn trap(&self, kinds: &[Api], fate: impl Fn() -> Fate + Send + Sync + 'static) -> Latch {
        let (kinds, sprung) = (kinds.to_vec(), Latch::default());
        let latch = sprung.clone();
        self.intercept(move |api| {
            if !kinds.contains(&api) {
                return Fate::Pass;
            }
            latch.set();
            fate()
        });
        sprung
    }

    pub fn heal(&self) {
        self.broker.proxy().heal(&self.name);
    }
}

/// Runs cases that mostly wait, side by side. A failure is reported under its case's name.
pub fn side_by_side<T: Send>(cases: impl IntoIterator<Item = (&'static str, T)>, run: impl Fn(&str, T) + Sync) {
    std::thread::scope(|threads| {
        for (name, case) in cases {
            let run = &run;
            std::thread::Builder::new().name(name.into()).spawn_scoped(threads, move || run(name, case)).unwrap();
        }
    });
}
