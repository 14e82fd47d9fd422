use std::cell::{OnceCell, RefCell};
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use super::{Graph, Plan};
use crate::state::{Backend, BackendKind};
use crate::{Config, Error, ErrorKind, Result, Sink};

/// A graph of named steps, and the settings to run it with.
///
/// Start with [`source`](Self::source) or [`keyed_source`](Self::keyed_source), end each stream in a
/// [`sink`](crate::Stream::sink), and call [`run`](Self::run).
pub struct Job {
    pub(crate) graph: Rc<RefCell<Graph>>,
    config: Config,
    plan: OnceCell<Result<Arc<Plan>>>,
    backend: Option<BackendKind>,
}

impl Job {
    /// An empty job with these settings.
    pub fn new(config: Config) -> Self {
        Self { graph: Rc::default(), config, backend: None, plan: OnceCell::new() }
    }

    /// An empty job with the settings of a TOML file, and those of the environment over them.
    pub fn from_config(path: impl AsRef<Path>) -> Result<Self> {
        Config::from_file(path).map(Self::new)
    }

    /// The job's settings.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Sends bad records to a topic instead of stopping the job.
    ///
    /// A record is bad if it cannot be decoded, is misplaced, or makes a callback fail or panic. It is written with its
    /// original key, value and headers in the transaction that passes over it, and leaves no trace in state or output.
    /// Headers named `tidegate-error`, `-step`, `-topic`, `-partition` and `-offset` say what happened.
    pub fn dead_letters(&self, sink: Sink<Vec<u8>>) {
        self.graph.borrow_mut().dead_letters = Some((sink.log, sink.topic));
    }

    /// Declares that stored state is no longer wanted: all of a `"step"`, or one `"step/state"`. Without this, a job
    /// refuses to start on state that no step claims. If the state is still in the job, it starts again empty once its
    /// type or shape has changed.
    pub fn drop_state(&self, name: impl Into<String>) {
        self.graph.borrow_mut().dropped.push(name.into());
    }

    /// Declares that the step now called `new` has the state and timers of the one that was called `old`.
    pub fn rename_step(&self, old: impl Into<String>, new: impl Into<String>) {
        self.graph.borrow_mut().renamed.push((old.into(), new.into()));
    }

    /// Keeps cold state in a backend of your own, in place of the one that `state.backend` names.
    #[must_use]
    pub fn with_state_backend<B: Backend>(self) -> Self {
        Self { backend: Some(BackendKind::of::<B>()), ..self }
    }

    /// Runs one worker of the job until the process gets SIGTERM or SIGINT, the job [ends](crate::End) or
    /// is [stopped](crate::Then::Stop), or it cannot go on.
    pub fn run(self) -> Result<()> {
        crate::runtime::run(self.plan()?, &self.config, self.backend)
    }

    pub(crate) fn plan(&self) -> Result<Arc<Plan>> {
        let plan = self.plan.get_or_init(|| Plan::new(self.graph.take()).map(Arc::new)).clone()?;
        let later = self.graph.borrow();
        if later.nodes.is_empty()
            && later.dropped.is_empty()
            && later.renamed.is_empty()
            && later.dead_letters.is_none()
        {
            return Ok(plan);
        }
        Err(Error::new(ErrorKind::Graph, "the job was changed after it had been used")
            .with_remedy("build all of it before calling anything that reads or writes its state"))
    }
}
