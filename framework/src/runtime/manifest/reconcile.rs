//! Decides whether a build can take over what a job has stored, and what the manifest then becomes.
//!
//! A stage is known by its inputs and a state by its name, never by a position in the graph.

use std::collections::BTreeSet;

use super::{InputRecord, Manifest, StageRecord, StateRecord};
use crate::graph::Graph;
use crate::{Error, ErrorKind, Result};

/// How a job gets to what no running job can change to.
const BY_SAVEPOINT: &str = "take a savepoint and start from it under another `job.name`";

pub(super) fn reconcile(
    stored: &Manifest,
    mut stages: Vec<StageRecord>,
    dropped: &[String],
    renamed: &[(String, String)],
) -> Result<Manifest> {
    let edit = Edit { dropped, renamed, inputs: stages.iter().flat_map(|stage| stage.inputs.clone()).collect() };
    let steps: Vec<_> = stages.iter().flat_map(|stage| &stage.states).map(|state| state.step.clone()).collect();
    let mut next = Manifest { stages: Vec::new(), ..stored.clone() };
    let mut heirless: Vec<&StageRecord> = stored.stages.iter().collect();
    for stage in &mut stages {
        let kept_inputs = |old: &StageRecord| {
            let kept = stage.inputs.iter().filter(|input| edit.earlier_input(input, old).is_some());
            kept.map(|input| if edit.drops(&input.step) { 1 } else { 1_000 }).sum::<usize>()
        };
        let closest = (0..heirless.len()).max_by_key(|&index| kept_inputs(heirless[index]));
        let old = closest.filter(|&index| kept_inputs(heirless[index]) > 0).map(|index| heirless.remove(index));
        edit.check_no_input_moved(stage, old, stored)?;
        if let Some(old) = old {
            edit.inherit_inputs(stage, old)?;
            next.retired_states.extend(edit.inherit_states(&mut stage.states, &old.states, &steps)?);
        }
    }
    for old in heirless {
        edit.check_no_shuffle_is_left(&[], old)?;
        next.retired_states.extend(edit.inherit_states(&mut [], &old.states, &steps)?);
        next.retired_stages.insert(old.name.clone());
    }
    next.stages = stages;
    name_what_is_new(&mut next);
    Ok(next)
}

/// The manifest of a new job that starts from a savepoint. Rows are placed anew, so a state may be in any stage. Those
/// that are taken over keep their ids.
pub(in crate::runtime) fn adopt(saved: &Manifest, mut stages: Vec<StageRecord>, graph: &Graph) -> Result<Manifest> {
    let edit = Edit { dropped: &graph.dropped, renamed: &graph.renamed, inputs: Vec::new() };
    let all_of = |stages: &[StageRecord]| -> Vec<_> {
        let states = stages.iter().flat_map(|stage| &stage.states);
        states.map(|state| StateRecord { shape: state.shape_anywhere(), ..state.clone() }).collect()
    };
    let mut heirs = all_of(&stages);
    let mut retired_states = saved.retired_states.clone();
    retired_states.extend(edit.inherit_states(&mut heirs, &all_of(&saved.stages), &[])?);
    stages.iter_mut().flat_map(|stage| &mut stage.states).zip(heirs).for_each(|(state, heir)| state.id = heir.id);
    let mut manifest = Manifest { stages, retired_states, ..Manifest::default() };
    name_what_is_new(&mut manifest);
    Ok(manifest)
}

/// What the user has declared about the change.
struct Edit<'a> {
    dropped: &'a [String],
    renamed: &'a [(String, String)],
    /// Those of all the build's stages.
    inputs: Vec<InputRecord>,
}

fn refuse(step: &str, cause: impl std::fmt::Display, remedy: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Incompatible, cause).in_step(step).with_remedy(remedy)
}

impl Edit<'_> {
    fn drops(&self, name: &str) -> bool {
        self.dropped.iter().any(|dropped| dropped == name)
    }

    fn is_same_step(&self, old: &str, new: &str) -> bool {
        old == new || self.renamed.iter().any(|(from, to)| from == old && to == new)
    }

    /// A source that was only renamed is known by its topic, or it would read all of it again.
    fn earlier_input<'s>(&self, input: &InputRecord, stage: &'s StageRecord) -> Option<&'s InputRecord> {
        let named = |old: &InputRecord, new: &InputRecord| match (&old.shuffle, &new.shuffle) {
            (Some(_), Some(_)) => self.is_same_step(&old.step, &new.step),
            _ => old.topic == new.topic && self.is_same_step(&old.step, &new.step),
        };
        let orphaned = |old: &InputRecord| old.topic == input.topic && !self.inputs.iter().any(|new| named(old, new));
        stage.inputs.iter().find(|old| named(old, input) || orphaned(old))
    }

    fn check_no_input_moved(&self, stage: &StageRecord, old: Option<&StageRecord>, stored: &Manifest) -> Result<()> {
        let stayed = |input: &InputRecord| old.is_some_and(|old| self.earlier_input(input, old).is_some());
        let was_read = |input: &InputRecord| stored.stages.iter().any(|any| self.earlier_input(input, any).is_some());
        match stage.inputs.iter().find(|input| !stayed(input) && was_read(input) && !self.drops(&input.step)) {
            None => Ok(()),
            Some(InputRecord { step, topic, .. }) => Err(refuse(
                step,
                format_args!("topic `{topic}` is now read by another stage, which cannot take over its offsets"),
                format_args!("{BY_SAVEPOINT}, or call `job.drop_state(\"{step}\")` to read it from its start again"),
            )),
        }
    }

    fn inherit_inputs(&self, stage: &mut StageRecord, old: &StageRecord) -> Result<()> {
        if stage.partitions == 0 {
            stage.partitions = old.partitions;
        }
        if stage.partitions != old.partitions && old.partitions > 0 {
            let InputRecord { step, topic, .. } = &stage.inputs[0];
            let (before, now) = (old.partitions, stage.partitions);
            return Err(refuse(
                step,
                format_args!("the job has run with {before} partitions of `{topic}`, and there are now {now}"),
                format_args!(
                    "keys have moved, so {BY_SAVEPOINT}; a worker with `worker.drain_only = true` can drain it"
                ),
            ));
        }
        (stage.name, stage.journal_id) = (old.name.clone(), old.journal_id.clone());
        self.check_no_shuffle_is_left(&stage.inputs, old)?;
        for input in &mut stage.inputs {
            let Some(earlier) = self.earlier_input(input, old) else { continue };
            match (&earlier.shuffle, &input.shuffle) {
                (Some(before), Some(now)) if before != now => {
                    let step = &input.step;
                    return Err(refuse(
                        step,
                        format_args!("the shuffle holds {before}, but this build writes {now}"),
                        format_args!("undo the change, or {BY_SAVEPOINT}"),
                    ));
                }
                (Some(_), _) => (input.topic, input.topic_id) = (earlier.topic.clone(), earlier.topic_id.clone()),
                _ if earlier.topic_id != input.topic_id && !self.drops(&input.step) => {
                    let InputRecord { step, topic, .. } = &*input;
                    return Err(refuse(
                        step,
                        format_args!("topic `{topic}` was re-created, so the job's offsets mean nothing in it"),
                        format_args!("call `job.drop_state(\"{step}\")` to keep the state and read the new topic"),
                    ));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn check_no_shuffle_is_left(&self, inputs: &[InputRecord], old: &StageRecord) -> Result<()> {
        let is_read = |shuffle: &InputRecord| inputs.iter().any(|new| self.earlier_input(new, old) == Some(shuffle));
        match old.inputs.iter().find(|input| input.shuffle.is_some() && !is_read(input) && !self.drops(&input.step)) {
            None => Ok(()),
            Some(InputRecord { step, .. }) => Err(refuse(
                step,
                "the step is gone, but its shuffle may hold unread records",
                format_args!(
                    "declare `job.rename_step`, {BY_SAVEPOINT}, or lose them with `job.drop_state(\"{step}\")`"
                ),
            )),
        }
    }

    /// Gives states their stored ids, and returns the ids that are dropped. `steps` are the stateful ones of all stages.
    fn inherit_states(&self, states: &mut [StateRecord], old: &[StateRecord], steps: &[String]) -> Result<Vec<u32>> {
        let mut retired = Vec::new();
        for stored in old {
            let in_step = |state: &StateRecord| state.id == 0 && self.is_same_step(&stored.step, &state.step);
            let named = states.iter().position(|state| in_step(state) && state.name == stored.name);
            let renamed = states.iter().position(|it| in_step(it) && it.renamed_from.as_ref() == Some(&stored.name));
            let has_moved = steps.contains(&stored.step) && states.iter().all(|state| state.step != stored.step);
            let heir = named.or(renamed).map(|index| &mut states[index]);
            let path = format!("{}/{}", stored.step, stored.name);
            let (cause, remedy) = match heir {
                None if has_moved => ("is stored, but no step of its stage claims it".into(), BY_SAVEPOINT),
                None => ("is stored, but no step of its stage claims it".into(), "bring it back, declare its new name"),
                Some(heir) => match conflict(stored, heir) {
                    Some(conflict) => conflict,
                    None => {
                        heir.id = stored.id;
                        continue;
                    }
                },
            };
            if !self.drops(&stored.step) && !self.drops(&path) {
                let whole_step = named.is_none_or(|index| states[index].shape != stored.shape)
                    && !states.iter().any(|state| state.step == stored.step && state.shape == stored.shape);
                let unwanted = if whole_step { &stored.step } else { &path };
                let remedy = format_args!("{remedy}, or discard it with `job.drop_state(\"{unwanted}\")`");
                return Err(refuse(&stored.step, format_args!("state `{}` {cause}", stored.name), remedy));
            }
            retired.push(stored.id);
        }
        Ok(retired)
    }
}

fn conflict(stored: &StateRecord, heir: &StateRecord) -> Option<(String, &'static str)> {
    let aspects = [("kind", &stored.kind, &heir.kind), ("shape", &stored.shape, &heir.shape)];
    if let Some((aspect, before, now)) = aspects.into_iter().find(|(_, before, now)| before != now) {
        return Some((format!("was stored with {aspect} `{before}`, and this build has `{now}`"), "undo the change"));
    }
    // A migration reads older values with a codec of its own.
    if stored.codec != heir.codec && stored.version == heir.version {
        let cause = format!("was stored with codec `{}`, and this build has `{}`", stored.codec, heir.codec);
        return Some((cause, "undo the change, give your own state a higher version and a migration"));
    }
    (stored.version > heir.version).then(|| {
        let cause = format!("is at version {}, and this build knows only version {}", stored.version, heir.version);
        (cause, "run the newer build")
    })
}

/// Names and ids follow from the user's names, so workers that start together propose the same ones.
fn name_what_is_new(manifest: &mut Manifest) {
    let (new, old): (Vec<_>, Vec<_>) = manifest.stages.iter_mut().partition(|stage| stage.journal_id.is_empty());
    let mut names: BTreeSet<_> = old.iter().map(|stage| &stage.name).chain(&manifest.retired_stages).cloned().collect();
    for stage in new {
        let mut candidates = std::iter::once(stage.name.clone()).chain((2..).map(|n| format!("{}-{n}", stage.name)));
        stage.name = candidates.find(|name| names.insert(name.clone())).expect("there is no end of names");
    }
    let in_use = manifest.stages.iter().flat_map(|stage| &stage.states).map(|state| state.id);
    let mut ids: BTreeSet<u32> = in_use.chain(manifest.retired_states.iter().copied()).chain([0]).collect();
    for state in manifest.stages.iter_mut().flat_map(|stage| &mut stage.states).filter(|state| state.id == 0) {
        state.id = crc32fast::hash(format!("{}/{}", state.step, state.name).as_bytes());
        while !ids.insert(state.id) {
            state.id = state.id.wrapping_add(1);
        }
    }
}
