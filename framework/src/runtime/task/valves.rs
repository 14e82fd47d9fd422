//! A task's side of [flow control](crate::runtime::flow): it posts where its inputs stand, pauses those that must wait,
//! and moves the watermarks of quiet ones.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::Effects;
use super::input::{Input, MAX_LEAD};
use super::time_flow::TimeFlow;
use crate::Timestamp;
use crate::graph::{Node, NodeId, Plan, Role};
use crate::runtime::flow::{Board, Quiet, SourceRules, Standing};
use crate::runtime::{Deployment, TaskId};

/// How many points of its recent past a source remembers.
const MARKS: usize = 8;
/// How often at most the clock moves a watermark, since each move costs a transaction.
const TICK: Duration = Duration::from_millis(100);

pub(super) struct Valves {
    deployment: Arc<Deployment>,
    task: TaskId,
    /// One for each input.
    valves: Vec<Valve>,
    next_tick: Duration,
    /// Whether the task sends a global table and has yet to catch up. The tasks that load the table read nothing else
    /// until then, so only the table's own shuffle may pause this one.
    is_awaited: bool,
}

struct Valve {
    node: NodeId,
    is_source: bool,
    /// The nodes of this stage that write its records to shuffles.
    shuffles: Vec<NodeId>,
    /// The input's count of bytes when it was last looked at, and at the last mark.
    seen: u64,
    marked: u64,
    /// Its watermark at even steps over the last `shuffles.max_lead` bytes, oldest first. A lead in bytes bounds state
    /// however dense the records are, where one in time would either not bound it or throttle a replay.
    marks: VecDeque<Timestamp>,
}

impl Valves {
    pub fn new(deployment: Arc<Deployment>, task: TaskId) -> Self {
        let valves = deployment.stages[task.stage].inputs.iter().map(|input| Valve {
            node: input.node,
            is_source: !input.is_shuffle,
            shuffles: shuffles_after(&deployment.plan, task.stage, input.node),
            seen: 0,
            marked: 0,
            marks: VecDeque::new(),
        });
        let sends_a_table = |node: &Node| node.is_timeless && matches!(node.role, Role::ShuffleOut);
        let is_awaited = deployment.plan.nodes_of(task.stage).any(|(_, node)| sends_a_table(node));
        deployment.flow.board.lock().enter(task);
        Self { valves: valves.collect(), deployment, task, next_tick: Duration::ZERO, is_awaited }
    }

    /// Returns whether a watermark has moved, which the next checkpoint must hold.
    pub fn adjust(&mut self, inputs: &mut [Input], time: &mut TimeFlow, effects: &Effects) -> bool {
        let (flow, mut has_moved) = (&self.deployment.flow, false);
        let is_tick = self.next_tick <= effects.uptime;
        self.is_awaited &= !inputs.iter().all(Input::is_caught_up);
        let may_pause = |shuffle: &NodeId| !self.is_awaited || self.deployment.plan.graph.nodes[*shuffle].is_timeless;
        let mut board = flow.board.lock();
        let timers = board.timers.entry(self.task).or_default();
        timers.clear();
        timers.extend(time.next_timers());
        for (valve, input) in self.valves.iter_mut().zip(&mut *inputs) {
            input.is_paused = valve.shuffles.iter().any(|shuffle| may_pause(shuffle) && board.is_full(*shuffle));
            let Some(rules) = flow.sources.get(&input.node) else { continue };
            let standing = valve.post(input, self.task.partition, &mut board, effects);
            let quiet = watermark_of_quiet(rules, input, &standing, effects.wall);
            if is_tick
                && !input.is_stopped
                && quiet > standing.watermark
                && standing.watermark < board.awaited(effects.wall, effects.uptime)
            {
                input.intake.raise_watermark(quiet);
                time.observe(input.node, quiet);
                (has_moved, self.next_tick) = (true, effects.uptime + TICK);
            }
            if let Some(then) = valve.watermark_a_lead_ago(input, self.deployment.settings.shuffles.max_lead) {
                let mut peers = rules.peers.iter().filter_map(|peer| board.slowest(*peer, effects.uptime));
                input.is_paused |= !self.is_awaited && peers.any(|slowest| then > slowest + MAX_LEAD);
            }
        }

        // A paused input holds back the task's sources as any slow one does, but never a shuffle, which it may wait for.
        let waiting = inputs.iter().filter(|input| input.is_paused && input.is_timed && !input.is_caught_up());
        if let Some(slowest) = waiting.map(|input| input.intake.watermark()).min() {
            for (_, input) in
                self.valves.iter().zip(&mut *inputs).filter(|(valve, input)| valve.is_source && input.is_timed)
            {
                input.is_paused |= input.intake.watermark() > slowest + MAX_LEAD;
            }
        }
        for input in &*inputs {
            let place = (input.node, self.task.partition);
            if input.is_paused {
                board.offsets.remove(&place)
            } else {
                board.offsets.insert(place, input.offset())
            };
        }
        has_moved
    }

    /// Takes the task off the board.
    pub fn close(&mut self) {
        let mut board = self.deployment.flow.board.lock();
        board.leave(self.task);
        for valve in self.valves.drain(..) {
            board.standings.remove(&(valve.node, self.task.partition));
            board.offsets.remove(&(valve.node, self.task.partition));
        }
    }
}

impl Drop for Valves {
    fn drop(&mut self) {
        self.close();
    }
}

impl Valve {
    fn post(&mut self, input: &Input, partition: u32, board: &mut Board, effects: &Effects) -> Standing {
        let watermark = input.intake.watermark();
        let new = Standing { watermark, silent_since: effects.wall, behind_since: None, true_end: None };
        let standing = board.standings.entry((self.node, partition)).or_insert(new);
        standing.watermark = watermark;
        standing.behind_since = standing.behind_since.or(Some(effects.uptime)).filter(|_| !input.is_caught_up());
        if std::mem::replace(&mut self.seen, input.fetched_bytes) != input.fetched_bytes || input.next().is_some() {
            (standing.silent_since, board.last_record) = (effects.wall, effects.wall);
        }
        *standing
    }

    fn watermark_a_lead_ago(&mut self, input: &Input, lead: usize) -> Option<Timestamp> {
        let step = lead.div_ceil(MARKS) as u64;
        let steps = (input.fetched_bytes - self.marked) / step;
        self.marked += steps * step;
        self.marks.extend(std::iter::repeat_n(input.intake.watermark(), steps.min(MARKS as u64) as usize));
        self.marks.drain(..self.marks.len().saturating_sub(MARKS));
        self.marks.front().copied().filter(|_| self.marks.len() == MARKS)
    }
}

/// How far the clock alone can take a source's watermark.
fn watermark_of_quiet(rules: &SourceRules, input: &Input, standing: &Standing, wall: Timestamp) -> Timestamp {
    match (rules.quiet, standing.true_end) {
        (Quiet::FollowsTheClock, _) => wall.previous(),
        (Quiet::Idles { after, lag }, Some((at, end)))
            if standing.silent_since + after <= at && input.offset() >= end =>
        {
            (at - lag).previous()
        }
        _ => Timestamp::MIN,
    }
}

fn shuffles_after(plan: &Plan, stage: usize, input: NodeId) -> Vec<NodeId> {
    // A table's changes give no output, and a task that is loading them may be the one to read the full shuffle.
    if plan.graph.nodes[input].is_timeless {
        return Vec::new();
    }
    let mut reached = vec![input];
    for (id, node) in plan.nodes_of(stage) {
        if node.inputs.iter().any(|port| reached.contains(&port.node)) {
            reached.push(id);
        }
    }
    reached.retain(|id| matches!(plan.graph.nodes[*id].role, Role::ShuffleOut));
    reached
}
