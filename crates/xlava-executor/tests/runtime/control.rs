//! Loops, conditionals and asynchrony.

use std::time::Duration;

use xlava_executor::{CancelToken, DeviceOptions, Executable, Executor, RunOptions};
use xlava_program::{AliasKind, Selector, Sequence, Slice, Thunk, ThunkKind, Trips};
use xlava_shape::Code;

use crate::assembler::*;

fn both_paths() -> [Executor; 2] {
    [false, true].map(|staged| open(DeviceOptions::default().force_transfer_queue(staged)))
}

/// Counts up from the argument, with the increment placed by `body`.
fn counter(executor: &Executor, body: impl FnOnce(&mut Assembler, Slice, Thunk) -> Thunk) -> Executable {
    let mut asm = Assembler::new([vector(1)], vector(1));
    let (count, one) = (asm.aliased(0, (0, 0), AliasKind::May), asm.constant(&[1]));
    let increment = asm.add(count, one, count);
    let body = body(&mut asm, count, increment);
    asm.load(executor, [body])
}

pub(crate) fn while_below(asm: &mut Assembler, count: Slice, limit: u32, body: Vec<Thunk>) -> Thunk {
    let (limit, flag) = (asm.constant(&[limit]), asm.temporary(1));
    let trips =
        Trips::While { condition: Sequence::serial([asm.less(count, limit, flag)]), predicate: flag.part(0, 1) };
    Thunk::new("while", ThunkKind::While { trips, body: Sequence::serial(body) })
}

#[test]
fn counted_loops_run_their_trips_in_few_submissions() {
    let executor = open(DeviceOptions::default());
    let zero = upload(&executor, &[0]);
    let budget = u64::from(executor.device().target().tuning.dispatches_per_submission);
    for (outer, inner) in [(0, 5), (1, 1), (3, 7), (1, 128), (1, 129), (2, 300), (1500, 2)] {
        let executable = counter(&executor, |_, _, increment| repeat(outer, [repeat(inner, [increment])]));
        let before = executor.device().submissions();
        let run = start(&executable, [&zero]);
        run.wait().unwrap();
        assert!(executor.device().submissions() - before <= 2 + 2 * outer * inner / budget, "{outer} x {inner}");
        assert_eq!(read_all(&run), [[(outer * inner) as u32]]);
    }
}

#[test]
fn a_long_program_is_split_at_either_budget() {
    let executor = open(DeviceOptions::default());
    let tuning = executor.device().target().tuning;
    for (count, each, submissions) in
        [(2 * tuning.dispatches_per_submission + 1, 1, 3), (6, tuning.work_per_submission / 2, 3), (2, u64::MAX, 2)]
    {
        let executable = counter(&executor, |_, _, mut increment| {
            if let ThunkKind::Kernel { work, .. } = &mut increment.kind {
                *work = each;
            }
            Thunk::new("long", ThunkKind::Sequence(Sequence::serial(vec![increment; count as usize])))
        });
        let zero = upload(&executor, &[0]);
        let before = executor.device().submissions();
        let run = executable.execute([zero], &RunOptions::default()).unwrap();
        run.wait().unwrap();
        assert_eq!(executor.device().submissions() - before, submissions);
        assert_eq!(read_all(&run), [[count]]);
    }
}

#[test]
fn a_condition_is_read_back_before_each_iteration() {
    for executor in both_paths() {
        let executable =
            counter(&executor, |asm, count, increment| while_below(asm, count, 20, vec![repeat(3, [increment])]));
        for (from, to) in [(0, 21), (19, 22), (20, 20)] {
            assert_eq!(read_all(&start(&executable, [&upload(&executor, &[from])])), [[to]]);
        }
    }
}

#[test]
fn true_takes_branch_zero_and_a_wild_index_the_last() {
    for executor in both_paths() {
        let switch = |selector: fn(Slice) -> Selector, branches: u32, value: u32| {
            let mut asm = Assembler::new([vector(1)], vector(1));
            let (selector, result) = (selector(asm.parameter(0, 0)), asm.result(0));
            let branches = (0..branches).map(|branch| Sequence::serial([fill(branch, result)])).collect();
            let executable = asm.load(&executor, [Thunk::new("switch", ThunkKind::Conditional { selector, branches })]);
            read_all(&start(&executable, [&upload(&executor, &[value])]))[0][0]
        };
        assert_eq!([1, 0, 256].map(|value| switch(|it| Selector::Predicate(it.part(0, 1)), 2, value)), [0, 1, 1]);
        assert_eq!([0, 1, 2, 3, -1].map(|index: i32| switch(Selector::Index, 3, index as u32)), [0, 1, 2, 2, 2]);
    }
}

#[test]
fn endless_loops_do_not_block_the_caller_and_can_be_cancelled() {
    let executor = open(DeviceOptions::default());
    let (zero, add) = (upload(&executor, &[0]), adder(&executor, 1, None));
    let counted = counter(&executor, |_, _, increment| repeat(u64::MAX, [increment]));
    let unbounded = counter(&executor, |asm, count, _| while_below(asm, count, 1, vec![]));
    for executable in [&counted, &unbounded] {
        let run = start(executable, [&zero]);
        let (dependent, independent) = (start(&add, [&run.results()[0], &zero]), start(&add, [&zero, &zero]));
        assert!(!run.wait_timeout(Duration::from_millis(20)).unwrap());
        assert_eq!(read(&upload(&executor, &[4])), [4]);
        run.cancel();
        assert_eq!(run.wait().unwrap_err().code(), Code::Cancelled);
        assert_eq!(dependent.results()[0].to_literal().unwrap_err().code(), Code::Cancelled);
        assert_eq!(read_all(&independent), [[0]]);
    }

    let token = CancelToken::new();
    let run = counted.execute([&zero], &RunOptions::default().cancel_on(token.clone())).unwrap();
    token.cancel();
    assert_eq!(run.wait().unwrap_err().code(), Code::Cancelled);
    // Dropping everything ends this one.
    start(&unbounded, [&zero]);
}

#[test]
fn an_interrupt_spares_short_runs_and_ends_a_long_one_with_those_behind_it() {
    let executor = open(DeviceOptions::default());
    let zero = upload(&executor, &[0]);
    let [short, endless] =
        [300, u64::MAX].map(|trips| counter(&executor, |_, _, increment| repeat(trips, [increment])));
    let spared = start(&short, [&zero]);
    executor.interrupt(Duration::from_secs(60));
    assert_eq!(read_all(&spared), [[300]]);

    let runs = [&endless, &endless, &short].map(|executable| start(executable, [&zero]));
    executor.interrupt(Duration::from_millis(10));
    assert_eq!(runs.map(|run| run.wait().unwrap_err().code()), [Code::Cancelled; 3]);
    assert_eq!(read_all(&start(&short, [&zero])), [[300]]);
}

#[test]
fn a_copy_waits_for_its_source_on_any_device_and_carries_its_error() {
    let [here, there] = [(); 2].map(|()| open(DeviceOptions::default()));
    let zero = upload(&here, &[0]);
    let [short, endless] = [300, u64::MAX].map(|trips| counter(&here, |_, _, increment| repeat(trips, [increment])));
    let (good, bad) = (start(&short, [&zero]), start(&endless, [&zero]));
    let copies = [&here, &there].map(|executor| [&good, &bad].map(|run| executor.copy(&run.results()[0]).unwrap()));
    bad.cancel();
    for ([copy, failed], executor) in copies.iter().zip([&here, &there]) {
        assert_eq!((read(copy), copy.executor()), (vec![300], executor));
        assert_eq!(failed.wait().unwrap_err().code(), Code::Cancelled);
    }
    assert_ne!(copies[0][0].address(), good.results()[0].address());
}

#[test]
fn runs_in_flight_each_see_their_own_buffers() {
    let executor = open(DeviceOptions::default());
    let add = adder(&executor, 1, None);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (executor, add) = (&executor, &add);
            scope.spawn(move || {
                let base = upload(executor, &[1000 * thread]);
                let runs: Vec<_> = (0..100).map(|i| start(add, [&base, &upload(executor, &[i])])).collect();
                assert_eq!(
                    Vec::from_iter(runs.iter().map(|run| read_all(run)[0][0])),
                    Vec::from_iter((0..100).map(|i| 1000 * thread + i))
                );
            });
        }
    });
}
