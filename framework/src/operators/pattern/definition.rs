//! What a pattern is, and how it is written.

use std::fmt::Write;
use std::ops::{Bound, RangeBounds};
use std::time::Duration;

use super::Match;

/// A partial match keeps one bit for each step, and some of its own.
pub(super) const MAX_STEPS: usize = 60;

type Test<T> = Box<dyn Fn(&T) -> bool + Send + Sync>;
type Relation<T> = Box<dyn Fn(&T, &Match<T>) -> bool + Send + Sync>;

/// A sequence of named steps to find among each key's records. Hand it to
/// [`KeyedStream::pattern`](crate::Stream::pattern).
///
/// [`when`](Self::when), [`times`](Self::times) and the like refine the step before them.
#[must_use]
pub struct Pattern<T> {
    pub(super) steps: Vec<Step<T>>,
    pub(super) within: Option<Duration>,
    pub(super) skip: Skip,
    mistake: Option<String>,
}

/// Which partial matches are discarded once a match is found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Skip {
    /// None: every match is emitted.
    #[default]
    Nothing,
    /// Those that start with the same record as the match.
    ToNext,
    /// Those that start with or before the match's last record, so that no two matches overlap.
    PastLast,
    /// Those that start before the first record of this step, if the match has one.
    ToFirst(&'static str),
    /// Those that start before the last record of this step, if the match has one.
    ToLast(&'static str),
}

/// What may lie between a record and the one taken before it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gap {
    Nothing,
    /// Records that do not fit.
    Misfits,
    Anything,
}

pub(super) struct Condition<T> {
    pub test: Test<T>,
    pub relations: Vec<Relation<T>>,
}

pub(super) struct Step<T> {
    pub name: &'static str,
    pub condition: Condition<T>,
    /// Before its first record.
    pub gap: Gap,
    /// Between its own records.
    pub inner_gap: Gap,
    /// How many records it takes, unless it is left out.
    pub least: usize,
    pub most: usize,
    pub is_optional: bool,
    pub is_greedy: bool,
    pub until: Option<Test<T>>,
    /// The negated steps that come after it.
    pub bans: Vec<Ban<T>>,
}

pub(super) struct Ban<T> {
    pub condition: Condition<T>,
    pub is_only_next: bool,
}

impl<T> Condition<T> {
    fn new(test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { test: Box::new(test), relations: Vec::new() }
    }
}

impl<T> Pattern<T> {
    /// Starts with a record that passes `test`.
    pub fn begin(name: &'static str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { steps: Vec::new(), within: None, skip: Skip::Nothing, mistake: None }.followed_by(name, test)
    }

    /// Then the key's very next record, which must pass `test`.
    pub fn next(self, name: &'static str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.step(name, Gap::Nothing, Condition::new(test))
    }

    /// Then the first record that passes `test`, whatever comes between.
    pub fn followed_by(self, name: &'static str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.step(name, Gap::Misfits, Condition::new(test))
    }

    /// Then any record that passes `test`: each one gives a match of its own.
    pub fn followed_by_any(self, name: &'static str, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.step(name, Gap::Anything, Condition::new(test))
    }

    /// The key's very next record must not pass `test`.
    pub fn not_next(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.ban(Ban { condition: Condition::new(test), is_only_next: true })
    }

    /// No record may pass `test`, up to and including that of the next step. At the end of a pattern this holds until
    /// the time of [`within`](Self::within) is up.
    pub fn not_followed_by(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.ban(Ban { condition: Condition::new(test), is_only_next: false })
    }

    /// Adds a condition that sees what has been matched so far. It can refine a negated step too.
    pub fn when(mut self, relation: impl Fn(&T, &Match<T>) -> bool + Send + Sync + 'static) -> Self {
        let Step { condition, bans, .. } = self.last();
        bans.last_mut().map_or(condition, |ban| &mut ban.condition).relations.push(Box::new(relation));
        self
    }

    /// Repeats the step: `3..=3` times, `2..=4`, `1..` or `0..`. Records that do not fit may lie between.
    pub fn times(self, counts: impl RangeBounds<usize>) -> Self {
        let least = match counts.start_bound() {
            Bound::Included(count) => *count,
            Bound::Excluded(count) => count.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let most = match counts.end_bound() {
            Bound::Included(count) => *count,
            Bound::Excluded(count) => count.saturating_sub(1),
            Bound::Unbounded => usize::MAX,
        };
        self.refine("times", |step| {
            step.is_optional |= least == 0;
            (step.least, step.most) = (least.max(1), most);
        })
    }

    /// Lets the step be left out.
    pub fn optional(self) -> Self {
        self.refine("optional", |step| step.is_optional = true)
    }

    /// Allows no other record between those of a repeated step.
    pub fn consecutive(self) -> Self {
        self.refine("consecutive", |step| step.inner_gap = Gap::Nothing)
    }

    /// Lets a repeated step pass over records that fit: each combination gives a match of its own.
    pub fn combinations(self) -> Self {
        self.refine("combinations", |step| step.inner_gap = Gap::Anything)
    }

    /// Lets later steps follow a repeated one only if it has taken every record that it could.
    pub fn greedy(self) -> Self {
        self.refine("greedy", |step| step.is_greedy = true)
    }

    /// Ends a repeated step at the first record that passes `test`. The step never takes such a record.
    pub fn until(self, test: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.refine("until", |step| step.until = Some(Box::new(test)))
    }

    /// A match's last record must come less than `time` after its first. Without this, a partial match waits for ever.
    pub fn within(self, time: Duration) -> Self {
        Self { within: Some(self.within.map_or(time, |earlier| earlier.min(time))), ..self }
    }

    /// Sets what is discarded after a match. By default nothing is.
    pub fn skip(self, skip: Skip) -> Self {
        Self { skip, ..self }
    }

    fn step(mut self, name: &'static str, gap: Gap, condition: Condition<T>) -> Self {
        self.steps.push(Step {
            name,
            condition,
            gap,
            inner_gap: Gap::Misfits,
            least: 1,
            most: 1,
            is_optional: false,
            is_greedy: false,
            until: None,
            bans: Vec::new(),
        });
        self
    }

    fn ban(mut self, ban: Ban<T>) -> Self {
        self.last().bans.push(ban);
        self
    }

    fn refine(mut self, method: &str, change: impl FnOnce(&mut Step<T>)) -> Self {
        match self.last() {
            step if step.bans.is_empty() => change(step),
            _ => self.mistake = Some(format!("`{method}` comes after a negated step")),
        }
        self
    }

    fn last(&mut self) -> &mut Step<T> {
        self.steps.last_mut().expect("a pattern begins with a step")
    }

    /// Whether a match can end with this step.
    pub(super) fn can_end_at(&self, step: usize) -> bool {
        self.steps[step + 1..].iter().all(|later| later.is_optional)
    }

    /// Gives the cause and the remedy if the pattern makes no sense.
    pub(super) fn check(&self) -> Result<(), (String, &'static str)> {
        let refuse = |cause: &str, remedy| Err((cause.to_owned(), remedy));
        if let Some(mistake) = &self.mistake {
            return refuse(mistake, "put it straight after the step that it refines");
        }
        if self.steps.len() > MAX_STEPS {
            return refuse(&format!("a pattern has more than {MAX_STEPS} steps"), "repeat a step with `times`");
        }
        if self.steps.iter().all(|step| step.is_optional) {
            return refuse("every step of a pattern is optional", "require at least one");
        }
        if self.within.is_some_and(|time| time.as_millis() == 0) {
            return refuse("a pattern must match `within` no time", "allow it 1 ms or more");
        }
        if let Skip::ToFirst(name) | Skip::ToLast(name) = self.skip
            && self.steps.iter().all(|step| step.name != name)
        {
            return refuse(&format!("a pattern skips to `{name}`, which is none of its steps"), "correct the name");
        }
        (0..self.steps.len()).try_for_each(|index| {
            let in_step = |(cause, remedy)| (format!("step `{}` of a pattern {cause}", self.steps[index].name), remedy);
            self.check_step(index).map_err(in_step)
        })
    }

    fn check_step(&self, index: usize) -> Result<(), (&'static str, &'static str)> {
        let step = &self.steps[index];
        let waits = self.can_end_at(index) && step.bans.iter().any(|ban| !ban.is_only_next);
        if self.steps[..index].iter().any(|earlier| earlier.name == step.name) {
            Err(("is there twice", "give each step its own name"))
        } else if step.least > step.most {
            Err(("can take no record", "give `times` a range that holds 1 or more"))
        } else if step.most == 1 && (step.is_greedy || step.until.is_some() || step.inner_gap != Gap::Misfits) {
            Err(("is refined as if it were repeated", "add `times`"))
        } else if step.is_greedy && index + 1 == self.steps.len() {
            Err(("is greedy, but no step follows it", "add a step that ends the repetition"))
        } else if step.is_optional && !step.bans.is_empty() {
            Err(("is optional, and a negated step follows it", "require it, or write two patterns"))
        } else if waits && self.within.is_none() {
            Err(("would wait for ever for a record not to come", "add `within`"))
        } else {
            Ok(())
        }
    }

    /// All that gives a stored partial match its meaning, but for the conditions.
    pub(super) fn shape(&self) -> String {
        let mut shape = String::new();
        for step in &self.steps {
            let Step { name, gap, inner_gap, least, most, .. } = step;
            let most = if *most == usize::MAX { String::new() } else { format!("={most}") };
            let _ = write!(shape, "{name} after {} {least}..{most} apart by {}", gap.name(), inner_gap.name());
            shape.extend(step.is_optional.then_some(" optional"));
            shape.extend(step.bans.iter().map(|ban| if ban.is_only_next { " not-next" } else { " not-followed" }));
            shape.push_str(", ");
        }
        shape + &self.within.map_or("at any time".into(), |time| format!("within {} ms", time.as_millis()))
    }
}

impl Gap {
    fn name(self) -> &'static str {
        match self {
            Self::Nothing => "nothing",
            Self::Misfits => "misfits",
            Self::Anything => "anything",
        }
    }
}
