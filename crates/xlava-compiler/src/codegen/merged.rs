//! Kernels that do several jobs: side by side, or one after another in a single workgroup.

use xlava_hlo::Module;
use xlava_kernel::{Assignment, Error, Index, Kernel, Shader, Threads, Type, Value};
use xlava_target::Target;

use super::Emitted;

/// All that the code of such a kernel depends on. Jobs and arguments go by number.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Merged {
    pub form: Form,
    pub threads: usize,
    pub in_subgroups: bool,
    /// A predicate without which the kernel does nothing.
    pub guard: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Form {
    /// Independent jobs, each on workgroups of its own. Their arguments follow one another.
    Horizontal(Vec<Batch>),
    Persistent(Routine),
}

/// One job done `count` times, on different arguments.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Batch {
    pub job: usize,
    pub count: usize,
    pub arguments: usize,
}

/// Jobs with control flow between them. It starts at block 0, and ends at the block after the last.
///
/// A *round* runs forward through the blocks, so only a jump backward takes another. A routine that needs more rounds
/// than a dispatch may take saves its place, and the next dispatch goes on from there.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Routine {
    pub blocks: Vec<Block>,
    /// How deeply counted loops nest.
    pub counters: usize,
    /// The most rounds in one dispatch.
    pub rounds: u64,
    /// Words that start as zero: whether the routine has yet to end, its next block, and its counters.
    pub saved: Option<usize>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Block {
    pub levels: Vec<Vec<Call>>,
    pub exit: Exit,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Call {
    pub job: usize,
    pub arguments: Vec<usize>,
}

/// Which block comes next.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Exit {
    To(usize),
    /// The one that an unsigned scalar of `bytes` picks, or the last if it is out of range.
    Pick {
        argument: usize,
        bytes: usize,
        among: Vec<usize>,
    },
    /// `again` until a counter reaches `trips`, and then the next block.
    Count {
        counter: usize,
        trips: u32,
        again: usize,
    },
}

impl Merged {
    pub(crate) fn workgroups(&self, jobs: &[Emitted]) -> usize {
        let Form::Horizontal(batches) = &self.form else { return 1 };
        batches.iter().map(|batch| batch.count * jobs[batch.job].shader.workgroups_of(self.threads)).sum()
    }

    pub(crate) fn emit(&self, jobs: &[Emitted], module: &Module, target: &Target) -> Result<Shader, Error> {
        let k = Kernel::new(target);
        self.build(&k, jobs, module);
        k.finish()
    }

    pub(crate) fn build(&self, k: &Kernel, jobs: &[Emitted], module: &Module) {
        let threads = Threads { count: self.threads, in_subgroups: self.in_subgroups };
        k.launch(self.workgroups(jobs), threads, |workgroup, thread| {
            let writer = Writer { k, jobs, module, thread };
            let runs = self.guard.map_or(k.boolean(true), |guard| k.input(guard, 1, 1).load(&0.into()).ne(0));
            k.when(runs, || match &self.form {
                Form::Horizontal(batches) => k.compactly(|| writer.horizontal(batches, &workgroup, self.threads)),
                Form::Persistent(routine) if routine.rounds == 1 => k.compactly(|| writer.persistent(routine)),
                Form::Persistent(routine) => writer.persistent(routine),
            });
        });
    }
}

struct Writer<'k> {
    k: &'k Kernel,
    jobs: &'k [Emitted<'k>],
    module: &'k Module,
    thread: Index,
}

/// Where a routine is: its next block, and then its counters.
type Place<'k> = Vec<Value<'k>>;

impl<'k> Writer<'k> {
    fn part(&self, job: usize, arguments: impl Iterator<Item = Index>, workgroup: Index, workgroups: usize) {
        let (Emitted { job, plan, shader }, assignment) =
            (&self.jobs[job], Assignment { workgroups, workgroup, thread: self.thread.clone() });
        self.k.part(shader, arguments.collect(), assignment, || job.build(self.k, self.module, plan));
    }

    fn horizontal(&self, batches: &[Batch], workgroup: &Index, threads: usize) {
        let (mut first_workgroup, mut first_argument) = (0, 0);
        for &Batch { job, count, arguments } in batches {
            let (each, own) = (self.jobs[job].shader.workgroups_of(threads), workgroup - first_workgroup);
            self.k.when(self.k.is_within(&own, each * count), || {
                let own = own.within(each * count);
                let first = &own / each * arguments + first_argument;
                self.part(job, (0..arguments).map(|position| &first + position), &own % each, each);
            });
            first_workgroup += each * count;
            first_argument += arguments * count;
        }
    }

    fn persistent(&self, routine: &Routine) {
        let (k, end) = (self.k, routine.blocks.len());
        let saved = routine.saved.map(|argument| k.output(argument, 4, 2 + routine.counters));
        let word = |word: usize| saved.map_or(k.constant(Type::U32, 0), |saved| saved.load(&word.into()));
        let start: Place = (1..2 + routine.counters).map(word).collect();
        let round = |place: Place<'k>| {
            routine.blocks.iter().enumerate().fold(place, |place, (number, block)| {
                k.branch(place[0].eq(number), || self.block(block, number, place.clone()), || place.clone())
            })
        };
        let place = match routine.rounds {
            1 => round(start),
            rounds => {
                let step = |(place, done): (Place<'k>, Value<'k>)| {
                    let place = round(place);
                    let again = place[0].ne(end) & (done + 1).lt(rounds);
                    ((place, done + 1), again)
                };
                k.repeat_while(rounds, (start, k.constant(Type::U32, 0)), step).0
            }
        };
        if let Some(saved) = saved {
            k.synchronize();
            let words = [&[place[0].ne(end).cast(Type::U32)], &place[..]].concat();
            k.when(k.same(&self.thread, 0), || saved.store(&0.into(), &words));
        }
    }

    fn block(&self, block: &Block, number: usize, mut place: Place<'k>) -> Place<'k> {
        let (k, word) = (self.k, |number: usize| self.k.constant(Type::U32, number));
        for level in &block.levels {
            for call in level {
                self.part(call.job, call.arguments.iter().map(|&argument| argument.into()), 0.into(), 1);
            }
            k.synchronize();
        }
        place[0] = match block.exit {
            Exit::To(next) => word(next),
            Exit::Pick { argument, bytes, ref among } => {
                let choice = k.output(argument, bytes, 1).load(&0.into());
                // The next block may reuse the selector's memory.
                k.synchronize();
                let cases = among.iter().enumerate().rev().map(|(case, &next)| (case, word(next)));
                cases
                    .reduce(|(_, later), (case, next)| (case, choice.eq(case).select(next, later)))
                    .expect("a branch")
                    .1
            }
            Exit::Count { counter, trips, again } => {
                let done = place[1 + counter] + 1;
                place[1 + counter] = done.lt(trips).select(done, word(0));
                done.lt(trips).select(word(again), word(number + 1))
            }
        };
        place
    }
}
