use crate::Result;
use crate::codec::Protobuf;
use crate::state::portable::Spread;
use crate::state::{Access, Managed, States, ValueState};

/// Rising numbers for a step's stored records. There is one counter for the task, so none is left behind for a key.
pub(crate) struct Numbers(ValueState<u64>);

impl Numbers {
    pub fn new() -> Self {
        Self(ValueState::new("numbers", Protobuf).spread(Spread::Greatest))
    }

    #[inline]
    pub fn next<'a>(&mut self, ctx: &mut impl Access<'a>) -> Result<u64> {
        let last = self.0.or_default(ctx)?;
        *last += 1;
        Ok(*last)
    }
}

impl States for Numbers {
    fn visit(&mut self, visit: &mut dyn FnMut(&mut dyn Managed) -> Result<()>) -> Result<()> {
        self.0.visit(visit)
    }
}
