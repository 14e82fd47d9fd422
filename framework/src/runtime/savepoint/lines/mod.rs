//! State as JSON Lines: a line for each value, each element of a list or map, and each timer.

mod export;
mod json;
mod keys;
mod seed;

pub(super) use self::export::Export;
pub(super) use self::seed::seed;
use crate::runtime::manifest::StateRecord;
use keys::Encoding;

/// How the rows of one state are shown.
struct Layout {
    state: StateRecord,
    key: Encoding,
    form: Form,
}

enum Form {
    Value,
    List,
    Map(Encoding),
    Timers,
}

impl Layout {
    fn of(state: &StateRecord) -> Self {
        let form = match state.kind.strip_prefix("task ").unwrap_or(&state.kind) {
            "timers" => Form::Timers,
            "list" => Form::List,
            kind => kind.strip_prefix("map by ").map_or(Form::Value, |keys| Form::Map(Encoding::of_entries(keys))),
        };
        let key = Encoding::of_keys(if state.is_per_task() { "unit" } else { state.key_encoding() });
        Self { state: state.clone(), key, form }
    }
}
