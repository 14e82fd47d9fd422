//! Random patterns against a model that tries every list of records, and judges each by what lies between them.

use std::cmp::Reverse;
use std::time::Duration;

use fastrand::Rng;
use tidegate::prelude::*;

use crate::joins::trial::{Dated, Event, LATE, Trial};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const TIMED_OUT: SideOutput<Match<Event>> = SideOutput::new("timed-out");

#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Strict,
    Relaxed,
    Any,
}

/// Tests are sets of kinds, a bit for each.
#[derive(Clone, Copy)]
struct Step {
    kinds: u8,
    /// Whether its kind must differ from that of the last record taken.
    differs: bool,
    gap: Gap,
    inner_gap: Gap,
    least: usize,
    most: usize,
    is_optional: bool,
    is_greedy: bool,
    until: u8,
    not_next: u8,
    not_followed_by: u8,
}

struct Model {
    steps: Vec<Step>,
    within: Option<i64>,
    skip: Skip,
}

/// Each record's place among its key's, and its step.
type Taken = Vec<(usize, usize)>;
type Refine<'a> = &'a dyn Fn(Pattern<Event>) -> Pattern<Event>;
type Named = Vec<(String, u32)>;

fn is(kinds: u8, event: &Event) -> bool {
    kinds >> event.kind & 1 == 1
}

impl Model {
    fn random(random: &mut Rng) -> Self {
        let (count, within) = (random.usize(1..=NAMES.len()), (random.u8(..5) > 0).then(|| random.i64(3..25)));
        let required = random.usize(..count);
        let mut step = |index: usize| {
            let mut one_in = |odds: u8| random.u8(..odds) == 0;
            let (repeats, is_optional) = (one_in(2), index != required && one_in(4));
            let (is_greedy, differs) = (repeats && index + 1 < count && one_in(3), one_in(4));
            let bans = [repeats && one_in(3), !is_optional && one_in(5), !is_optional && within.is_some() && one_in(4)];
            let [until, not_next, not_followed_by] = bans.map(|is_there| u8::from(is_there) << random.u8(..4));
            // Without a time limit, passing over records that fit gives too many matches.
            let mut gap = || {
                [Gap::Strict, Gap::Relaxed, Gap::Relaxed, Gap::Any][random.usize(..3 + usize::from(within.is_some()))]
            };
            let (gap, inner_gap) = (gap(), if repeats { gap() } else { Gap::Relaxed });
            let (least, most) =
                if repeats { [(1, 2), (2, 2), (2, 3), (1, usize::MAX)][random.usize(..4)] } else { (1, 1) };
            let kinds = random.u8(1..16);
            Step {
                kinds,
                differs,
                gap,
                inner_gap,
                least,
                most,
                is_optional,
                is_greedy,
                until,
                not_next,
                not_followed_by,
            }
        };
        let steps = (0..count).map(&mut step).collect();
        let name = NAMES[random.usize(..count)];
        let skips =
            [Skip::Nothing, Skip::Nothing, Skip::ToNext, Skip::PastLast, Skip::ToFirst(name), Skip::ToLast(name)];
        Self { steps, within, skip: skips[random.usize(..skips.len())] }
    }

    fn pattern(&self) -> Pattern<Event> {
        let test = |kinds| move |event: &Event| is(kinds, event);
        let mut pattern = Pattern::begin(NAMES[0], test(self.steps[0].kinds));
        for (step, name) in self.steps.iter().zip(NAMES) {
            pattern = match step.gap {
                _ if name == NAMES[0] => pattern,
                Gap::Strict => pattern.next(name, test(step.kinds)),
                Gap::Relaxed => pattern.followed_by(name, test(step.kinds)),
                Gap::Any => pattern.followed_by_any(name, test(step.kinds)),
            };
            pattern = pattern.times(step.least..=step.most);
            let differs = |event: &Event, so_far: &Match<Event>| {
                so_far.iter().last().is_none_or(|(_, last)| last.kind != event.kind)
            };
            let refinements: [(bool, Refine<'_>); 8] = [
                (step.differs, &|pattern| pattern.when(differs)),
                (step.inner_gap == Gap::Strict, &Pattern::consecutive),
                (step.inner_gap == Gap::Any, &Pattern::combinations),
                (step.is_optional, &Pattern::optional),
                (step.is_greedy, &Pattern::greedy),
                (step.until != 0, &|pattern| pattern.until(test(step.until))),
                (step.not_next != 0, &|pattern| pattern.not_next(test(step.not_next))),
                (step.not_followed_by != 0, &|pattern| pattern.not_followed_by(test(step.not_followed_by))),
            ];
            pattern = refinements.iter().filter(|(applies, _)| *applies).fold(pattern, |it, (_, refine)| refine(it));
        }
        self.within.into_iter().fold(pattern.skip(self.skip), |it, time| it.within(Duration::from_millis(time as u64)))
    }
}

/// One key's records.
struct Search<'a> {
    model: &'a Model,
    events: &'a [Event],
}

impl Search<'_> {
    fn deadline(&self, taken: &Taken) -> i64 {
        self.model.within.map_or(i64::MAX, |within| self.events[taken[0].0].time + within - 1)
    }

    /// The place of the first record that comes too late.
    fn end(&self, taken: &Taken) -> usize {
        self.events.partition_point(|event| event.time <= self.deadline(taken))
    }

    fn fits(&self, taken: &Taken, step: usize, place: usize) -> bool {
        let (step, event) = (self.model.steps[step], &self.events[place]);
        let differs = taken.last().is_none_or(|(last, _)| self.events[*last].kind != event.kind);
        is(step.kinds, event) && !is(step.until, event) && (differs || !step.differs)
    }

    /// Whether step `to`, or the end if it is past the last, could come next as far as the counts go.
    fn can_follow(&self, taken: &Taken, to: usize) -> bool {
        let steps = &self.model.steps;
        let Some(&(_, own)) = taken.last() else { return steps[..to].iter().all(|step| step.is_optional) };
        let count = taken.iter().filter(|(_, step)| *step == own).count();
        match to.checked_sub(own) {
            None => false,
            Some(0) => count < steps[own].most,
            Some(_) => count >= steps[own].least && steps[own + 1..to].iter().all(|step| step.is_optional),
        }
    }

    /// Whether a record before `end` forbids leaving the present step.
    fn is_barred(&self, taken: &Taken, end: usize) -> bool {
        let &(last, own) = taken.last().unwrap();
        let step = self.model.steps[own];
        (last + 1..end).any(|place| {
            let banned = step.not_followed_by | if place == last + 1 { step.not_next } else { 0 };
            is(banned, &self.events[place]) || step.is_greedy && self.takes(taken, own, place)
        })
    }

    /// Whether step `to` could still take a record after all those before `end` have gone by.
    fn is_open(&self, taken: &Taken, to: usize, end: usize) -> bool {
        let (&(last, own), step) = (taken.last().unwrap(), self.model.steps[to]);
        let may_pass = |place| match if to == own { step.inner_gap } else { step.gap } {
            _ if to == own && is(step.until, &self.events[place]) => false,
            Gap::Strict => false,
            Gap::Relaxed => !self.fits(taken, to, place),
            Gap::Any => true,
        };
        self.can_follow(taken, to) && (last + 1..end).all(may_pass) && (to == own || !self.is_barred(taken, end))
    }

    fn takes(&self, taken: &Taken, to: usize, place: usize) -> bool {
        let Some(&(last, own)) = taken.last() else { return self.can_follow(taken, to) && self.fits(taken, to, place) };
        (last + 1..self.end(taken)).contains(&place)
            && self.fits(taken, to, place)
            && self.is_open(taken, to, place)
            && (to == own || !self.is_barred(taken, place + 1))
    }

    fn all_lists(&self, taken: &Taken, lists: &mut Vec<Taken>) {
        for (place, to) in
            (0..self.events.len()).flat_map(|place| (0..self.model.steps.len()).map(move |to| (place, to)))
        {
            if self.takes(taken, to, place) {
                let longer = [&taken[..], &[(place, to)]].concat();
                self.all_lists(&longer, lists);
                lists.push(longer);
            }
        }
    }

    /// The time at which the list is a match, and the place of the record that makes it one.
    fn found_at(&self, taken: &Taken) -> Option<(i64, usize)> {
        let (&(last, own), end) = (taken.last().unwrap(), self.end(taken));
        let (step, at) = (self.model.steps[own], |place: usize| (self.events[place].time, place));
        match (step.not_next, step.not_followed_by) {
            _ if !self.can_follow(taken, self.model.steps.len()) => None,
            (0, 0) => Some(at(last)),
            (banned, 0) if last + 1 < end => (!is(banned, &self.events[last + 1])).then(|| at(last + 1)),
            _ => {
                (self.model.within.is_some() && !self.is_barred(taken, end)).then(|| (self.deadline(taken), usize::MAX))
            }
        }
    }

    fn skips(&self, found: &Taken, other: &Taken) -> bool {
        let of = |name| found.iter().filter(move |(_, step)| NAMES[*step] == name).map(|(place, _)| *place);
        match self.model.skip {
            Skip::Nothing => false,
            Skip::ToNext => other[0].0 == found[0].0,
            Skip::PastLast => other[0].0 <= found.last().unwrap().0,
            Skip::ToFirst(name) => Some(other[0].0) < of(name).min(),
            Skip::ToLast(name) => Some(other[0].0) < of(name).max(),
        }
    }

    fn add_results(&self, matches: &mut Vec<Dated<Named>>, timed_out: &mut Vec<Dated<Named>>) {
        let mut lists = Vec::new();
        self.all_lists(&Vec::new(), &mut lists);
        lists.sort_by_cached_key(|it| {
            (self.found_at(it), it[0].0, Reverse(it.len()), it.iter().copied().collect::<(Vec<_>, Vec<_>)>())
        });
        let dated = |time, taken: &Taken| {
            (
                self.events[0].key,
                time,
                taken.iter().map(|(place, step)| (NAMES[*step].into(), self.events[*place].id)).collect(),
            )
        };
        let mut emitted: Vec<(i64, &Taken)> = Vec::new();
        for (time, taken) in lists.iter().filter_map(|taken| Some((self.found_at(taken)?.0, taken))) {
            if !emitted.iter().any(|(_, found)| self.skips(found, taken)) {
                emitted.push((time, taken));
                matches.push(dated(time, taken));
            }
        }
        for taken in lists.iter().filter(|taken| self.model.within.is_some() && self.found_at(taken).is_none()) {
            let is_skipped =
                emitted.iter().any(|(time, found)| *time <= self.deadline(taken) && self.skips(found, taken));
            if !is_skipped && (0..self.model.steps.len()).any(|to| self.is_open(taken, to, self.end(taken))) {
                timed_out.push(dated(self.deadline(taken), taken));
            }
        }
    }
}

#[test]
fn patterns_equal_the_model() -> Result<()> {
    let mut totals = (0, 0);
    for seed in 0..200 {
        let mut trial = Trial::new(seed)?;
        let model = Model::random(&mut trial.random);
        let search = trial.input("in").pattern(model.pattern(), Json).limit(100_000);
        let found = search.late_to(LATE[0]).timed_out_to(TIMED_OUT).matches("find");
        found.side_output(LATE[0]).map(Some).sink("write-late", trial.late_sink());
        let named =
            |found: Match<Event>| found.iter().map(|(step, event)| (step.to_owned(), event.id)).collect::<Named>();
        let timed_out_topic = trial.output("timed-out", found.side_output(TIMED_OUT).map(named));
        let matches_topic = trial.output("matches", found.map(named));
        trial.run()?;

        let (mut events, mut matches, mut timed_out) = (trial.on_time[0].clone(), Vec::new(), Vec::new());
        events.sort_by_key(|event| event.key);
        for events in events.chunk_by(|one, other| one.key == other.key) {
            Search { model: &model, events }.add_results(&mut matches, &mut timed_out);
        }
        totals = (totals.0 + matches.len(), totals.1 + timed_out.len());
        trial.expect_in_order(&matches_topic, matches);
        trial.expect(&timed_out_topic, timed_out);
    }
    assert!(totals.0 > 1_000 && totals.1 > 1_000, "the patterns find too little: {totals:?}");
    Ok(())
}
