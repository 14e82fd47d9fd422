use crate::{BoxError, Context, Process};

/// Keeps late records from a function.
pub(crate) struct OnTime<P, F> {
    pub function: P,
    pub set_aside: F,
}

impl<P: Process, F: Fn(P::In, &mut Context<'_, P::Key, P::Out>) + Send + Sync + 'static> Process for OnTime<P, F> {
    type Key = P::Key;
    type In = P::In;
    type Out = P::Out;
    type State = P::State;

    fn state(&self) -> P::State {
        self.function.state()
    }

    fn on_record(
        &self,
        record: P::In,
        state: &mut P::State,
        ctx: &mut Context<'_, P::Key, P::Out>,
    ) -> Result<(), BoxError> {
        if ctx.is_late() {
            (self.set_aside)(record, ctx);
            return Ok(());
        }
        self.function.on_record(record, state, ctx)
    }

    fn on_timer(
        &self,
        timer: &str,
        state: &mut P::State,
        ctx: &mut Context<'_, P::Key, P::Out>,
    ) -> Result<(), BoxError> {
        self.function.on_timer(timer, state, ctx)
    }

    fn after_failed_timer(
        &self,
        timer: &str,
        state: &mut P::State,
        ctx: &mut Context<'_, P::Key, P::Out>,
    ) -> Result<(), BoxError> {
        self.function.after_failed_timer(timer, state, ctx)
    }
}
