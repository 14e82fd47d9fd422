use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::codec::{Json, Protobuf};
use crate::state::*;
use crate::{ErrorKind, Result};

#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
struct Old {
    #[prost(uint32, tag = "1")]
    count: u32,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, prost::Message)]
struct New {
    #[prost(uint32, tag = "1")]
    count: u32,
    #[prost(string, tag = "2")]
    #[serde(default)]
    label: String,
}

/// Stores a value with one build's handle, and reads it with another's.
fn hand_over<A, B: Clone>(writer: ValueState<A>, value: A, reader: ValueState<B>) -> Result<Option<B>> {
    let mut sandbox = Sandbox::new(|| writer)?;
    let (state, ctx) = &mut sandbox.key(b"key");
    state.set(ctx, value)?;
    let journal = sandbox.checkpoint()?;
    let mut sandbox = sandbox.restart(|| reader, &journal)?;
    sandbox.start_batch([&b"key"[..]].into_iter())?;
    let (state, ctx) = &mut sandbox.key(b"key");
    let value = state.get(ctx).map(Option::<&B>::cloned);
    assert!(sandbox.checkpoint()?.is_empty(), "reading must leave the stored value usable by the build that wrote it");
    value
}

fn assert_refused<T: std::fmt::Debug>(result: Result<T>, says: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Incompatible);
    assert!(error.to_string().contains("state `user`") && error.to_string().contains(says), "{error}");
}

#[test]
fn a_field_may_be_added_but_is_never_dropped() -> Result<()> {
    let (old, new) = (|| Old { count: 3 }, |label: &str| New { count: 3, label: label.into() });
    assert_eq!(hand_over(ValueState::new("user", Json), old(), ValueState::new("user", Json))?, Some(new("")));
    assert_eq!(hand_over(ValueState::new("user", Protobuf), old(), ValueState::new("user", Protobuf))?, Some(new("")));

    let json = hand_over(ValueState::new("user", Json), vec![new("a")], ValueState::<Vec<Old>>::new("user", Json));
    assert_refused(json, "field `label`");
    let protobuf = hand_over(ValueState::new("user", Protobuf), new("a"), ValueState::<Old>::new("user", Protobuf));
    assert_refused(protobuf, "would drop");
    Ok(())
}

#[test]
fn a_set_that_comes_back_in_another_order_has_lost_nothing() -> Result<()> {
    #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
    enum Mark {
        None,
        Left(u8),
        Right { by: u8 },
    }
    let marks: HashSet<_> = (0..20).flat_map(|by| [Mark::None, Mark::Left(by), Mark::Right { by }]).collect();
    assert_eq!(hand_over(ValueState::new("user", Json), marks.clone(), ValueState::new("user", Json))?, Some(marks));
    Ok(())
}

#[test]
fn old_versions_are_migrated_and_unknown_ones_refused() -> Result<()> {
    let at = |version| ValueState::<u32>::new("user", Json).with_version(version);
    let third = || {
        ValueState::new("user", Protobuf)
            .with_version(3)
            .with_migration(1, Json, |count: u32| Old { count })
            .with_migration(2, Json, |tens: u32| Old { count: tens * 10 })
    };
    assert_eq!(hand_over(at(1), 7, third())?, Some(Old { count: 7 }));
    assert_eq!(hand_over(at(2), 7, third())?, Some(Old { count: 70 }));
    assert_refused(hand_over(at(4), 7, third()), "newer build");
    assert_refused(hand_over(at(1), 7, at(2)), "with_migration(1");
    assert_refused(hand_over(at(1), 7, ValueState::<String>::new("user", Json)), "cannot read");
    Ok(())
}
