//! Flattens nested thunks into the blocks of a routine.

use xlava_program::{Access, Selector, Slice, Thunk, ThunkKind, Trips};

use super::jobs::Jobs;
use crate::codegen::merged::{Block, Call, Exit};

/// The arguments of a kernel, each slice once.
#[derive(Default)]
pub(super) struct Arguments(pub Vec<(Slice, Access)>);

impl Arguments {
    pub(super) fn number(&mut self, (slice, access): (Slice, Access)) -> usize {
        let number = self.0.iter().position(|known| known.0 == slice).unwrap_or_else(|| {
            self.0.push((slice, access));
            self.0.len() - 1
        });
        if access == Access::Write {
            self.0[number].1 = access;
        }
        number
    }
}

pub(super) struct Flattener<'a, 'm> {
    jobs: &'a mut Jobs<'m>,
    arguments: &'a mut Arguments,
    blocks: Vec<Block>,
    /// The levels of the block that comes next.
    open: Vec<Vec<Call>>,
    counters: usize,
}

/// The blocks that do `levels`, which must suit a single workgroup, and the number of counters that they need.
pub(super) fn flatten(jobs: &mut Jobs, levels: &[Vec<Thunk>], arguments: &mut Arguments) -> (Vec<Block>, usize) {
    let mut flattener = Flattener { jobs, arguments, blocks: Vec::new(), open: Vec::new(), counters: 0 };
    flattener.levels(levels, 0);
    flattener.begin();
    (flattener.blocks, flattener.counters)
}

impl Flattener<'_, '_> {
    /// Ends the open block, which for now falls through to the next, and returns its number.
    fn close(&mut self) -> usize {
        self.blocks.push(Block { levels: std::mem::take(&mut self.open), exit: Exit::To(self.blocks.len() + 1) });
        self.blocks.len() - 1
    }

    /// The number of a block that starts here.
    fn begin(&mut self) -> usize {
        if !self.open.is_empty() {
            self.close();
        }
        self.blocks.len()
    }

    fn pick(&mut self, slice: Slice, among: Vec<usize>) -> Exit {
        Exit::Pick { argument: self.arguments.number((slice, Access::Read)), bytes: slice.size as usize, among }
    }

    /// `counter` is the first that no enclosing loop uses.
    fn levels(&mut self, levels: &[Vec<Thunk>], counter: usize) {
        for level in levels {
            let mut calls = Vec::new();
            for thunk in level {
                match self.jobs.part(thunk) {
                    Some(job) => {
                        let arguments = thunk.kind.accesses().into_iter().map(|it| self.arguments.number(it));
                        calls.push(Call { job, arguments: arguments.collect() });
                    }
                    None => self.control(&thunk.kind, counter),
                }
            }
            if !calls.is_empty() {
                self.open.push(calls);
            }
        }
    }

    fn control(&mut self, kind: &ThunkKind, counter: usize) {
        match kind {
            ThunkKind::While { trips: Trips::Known(trips), body } => {
                self.counters = self.counters.max(counter + 1);
                let again = self.begin();
                self.levels(&body.levels, counter + 1);
                let last = self.close();
                self.blocks[last].exit = Exit::Count { counter, trips: *trips as u32, again };
            }
            ThunkKind::While { trips: Trips::While { condition, predicate }, body } => {
                let again = self.begin();
                self.levels(&condition.levels, counter);
                let test = self.close();
                self.levels(&body.levels, counter);
                let last = self.close();
                self.blocks[last].exit = Exit::To(again);
                self.blocks[test].exit = self.pick(*predicate, vec![last + 1, test + 1]);
            }
            ThunkKind::Conditional { selector, branches } => {
                let (test, mut starts, mut ends) = (self.close(), Vec::new(), Vec::new());
                for branch in branches {
                    starts.push(self.begin());
                    self.levels(&branch.levels, counter);
                    ends.push(self.close());
                }
                let after = self.blocks.len();
                ends.into_iter().for_each(|end| self.blocks[end].exit = Exit::To(after));
                if let Selector::Predicate(_) = selector {
                    starts.reverse();
                }
                self.blocks[test].exit = self.pick(selector.slice(), starts);
            }
            _ => unreachable!("a {} has no footprint", kind.name()),
        }
    }
}
