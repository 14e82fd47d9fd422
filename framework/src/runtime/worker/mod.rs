//! One process of a job: its threads, its actors and its signals.

mod cancel;
mod coordinator_actor;
mod identity;
mod janitor;
mod task_actor;

use std::io::IsTerminal;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use actix::{Actor, Arbiter, AsyncContext, System};
pub(super) use cancel::Cancel;
use coordinator_actor::{CoordinatorActor, Stop};
pub(super) use identity::Identity;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::sync::oneshot;
use tokio::time::{Instant, interval, sleep_until, timeout};
use tracing_subscriber::EnvFilter;

use super::patience::patiently;
use super::{Deployment, Home, Lookout, Standby, join};
use crate::graph::Plan;
use crate::log::Session;
use crate::state::{BackendKind, StateSettings};
use crate::time::Clock;
use crate::{Config, Error, ErrorKind, Result};

const REBALANCE_MEMORY: Duration = Duration::from_millis(100);
const LOOK_OUT: Duration = Duration::from_millis(200);
/// How long stores and clients get to close once nothing more will be committed.
const CLOSING: Duration = Duration::from_secs(3);

/// What the coordinator tells the main thread.
enum Milestone {
    Failed(Error),
    /// It commits nothing more, and has left the group.
    Left,
    /// Its tasks have stopped too.
    Done,
}

pub(crate) fn run(plan: Arc<Plan>, config: &Config, backend: Option<BackendKind>) -> Result<()> {
    let filter = EnvFilter::builder().with_default_directive(tracing::Level::INFO.into()).from_env_lossy();
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    // A program that has set up its own logging keeps it.
    let _ = logs.with_ansi(std::io::stderr().is_terminal()).try_init();

    let (settings, state) = (config.settings()?, config.section::<StateSettings>("state")?);
    let state = StateSettings { backend: backend.unwrap_or(state.backend), ..state };
    config.refuse_unclaimed()?;
    let identity = Identity::claim(&state.dir.join(&settings.job.name), settings.worker.id.as_deref())?;
    let writer = format!("{}-{}", settings.job.name, identity.id);
    tracing::info!(job = settings.job.name, worker = identity.id, dir = %identity.dir.display(), "starting");
    config.effective().lines().for_each(|setting| tracing::info!("setting {setting}"));
    let home = Home { writer, dir: identity.dir.clone(), clock: Clock::system(), state, inline: false };

    let cancel = Cancel::default();
    let outcome = System::new().block_on(async {
        let (mut signals, cancelled) = (Signals::new()?, cancel.clone());
        let connecting = on_own_thread("connect", move || {
            let pause = &mut |time| cancelled.pause(time);
            let deployment = Arc::new(Deployment::prepare(plan, settings, home, pause)?);
            Standby::new(deployment.clone()).warm_up(pause)?;
            Ok((patiently(pause, || join(&deployment))?, deployment))
        });
        tokio::select! {
            connected = connecting => serve(connected?, signals, &cancel).await,
            () = signals.next() => Ok(()),
        }
    });
    cancel.set();
    outcome
}

async fn serve(
    (session, deployment): (Box<dyn Session>, Arc<Deployment>),
    signals: Signals,
    cancel: &Cancel,
) -> Result<()> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = deployment.settings.worker.threads.unwrap_or(cores);
    let (arbiters, own): (Vec<_>, _) = ((0..threads).map(|_| Arbiter::new()).collect(), Arbiter::new());
    let (trims, (sender, milestones)) = (janitor::Trims::default(), unbounded_channel());

    let parts = (deployment.clone(), arbiters.iter().map(Arbiter::handle).collect(), trims.clone());
    let coordinator = CoordinatorActor::start_in_arbiter(&own.handle(), move |context| {
        CoordinatorActor::new(parts.0, session, parts.1, parts.2, sender, context.address())
    });
    let (shared, cancelled, address) = (deployment.clone(), cancel.clone(), coordinator.clone());
    let janitor = on_own_thread("janitor", move || {
        janitor::run(&shared, &trims, &cancelled).inspect_err(|error| address.do_send(Stop(Err(error.clone()))))
    });

    let (mut lookout, cancelled, address) = (Lookout::new(deployment.clone()), cancel.clone(), coordinator.clone());
    let lookout = on_own_thread("lookout", move || {
        let rounds =
            AssertUnwindSafe(|| std::iter::from_fn(|| cancelled.pause(LOOK_OUT).ok()).for_each(|()| lookout.round()));
        // Without it, a paused input would wait for ever.
        catch_unwind(rounds).unwrap_or_else(|_| address.do_send(Stop(Err(internal("the lookout panicked")))));
        Ok(())
    });

    let (mut standby, cancelled) = (Standby::new(deployment.clone()), cancel.clone());
    let standby = on_own_thread("standby", move || standby.follow(&mut |time| cancelled.pause(time)));

    let outcome = supervise(&deployment, signals, milestones, || coordinator.do_send(Stop(Ok(())))).await;
    cancel.set();
    let closing = on_own_thread("close", move || {
        for arbiter in arbiters.into_iter().chain([own]) {
            arbiter.stop();
            let _ = arbiter.join();
        }
        drop(deployment);
        Ok(())
    });
    let _ = timeout(CLOSING, async { (janitor.await, standby.await, lookout.await, closing.await) }).await;
    outcome
}

/// Waits for the worker's end, and holds it to its deadline.
async fn supervise(
    deployment: &Deployment,
    mut signals: Signals,
    mut milestones: UnboundedReceiver<Milestone>,
    stop: impl Fn(),
) -> Result<()> {
    let limit = deployment.settings.worker.shutdown_timeout;
    let (mut outcome, mut deadline, mut ticks) = (None, None, interval(REBALANCE_MEMORY));
    loop {
        tokio::select! {
            _ = ticks.tick() => deployment.budget.rebalance(),
            () = signals.next(), if deadline.is_none() => {
                tracing::info!("stopping");
                deadline = Some(Instant::now() + limit);
                stop();
            }
            () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => break,
            milestone = milestones.recv() => match milestone {
                Some(Milestone::Failed(error)) if outcome.is_none() => {
                    (outcome, deadline) = (Some(Err(error)), Some(Instant::now() + CLOSING));
                }
                Some(Milestone::Failed(error)) => tracing::debug!("while stopping: {error}"),
                Some(Milestone::Left) => outcome = outcome.or(Some(Ok(()))),
                Some(Milestone::Done) | None => break,
            },
        }
    }
    outcome.unwrap_or_else(|| {
        let limit = humantime::format_duration(limit);
        Err(Error::new(ErrorKind::Unavailable, format_args!("the last checkpoints did not commit within {limit}"))
            .with_remedy("restart once the broker is back; nothing is lost, as that work is then done again"))
    })
}

/// Unlike `spawn_blocking`, this never holds up the process's exit.
fn on_own_thread<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let (sender, receiver) = oneshot::channel();
    let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(move || drop(sender.send(work())));
    async move {
        spawned.map_err(internal)?;
        receiver.await.map_err(|_| internal("a thread panicked"))?
    }
}

struct Signals([Signal; 2]);

impl Signals {
    fn new() -> Result<Self> {
        let listen = |kind| signal(kind).map_err(internal);
        Ok(Self([listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

fn internal(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Internal, cause).with_remedy("see the log above, and restart; nothing is lost")
}
