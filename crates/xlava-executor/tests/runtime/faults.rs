//! Each call into the driver fails in its turn. The validation layer reports whatever is leaked when a device closes.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use xlava_executor::{Argument, Device, DeviceOptions, Error, Executor, Fault, Options, RunOptions};
use xlava_program::{AliasKind, Thunk, ThunkKind};
use xlava_shape::{Code, Shape};

use crate::assembler::*;
use crate::control::while_below;

const LENGTH: usize = 2000;
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Plan {
    /// How many more calls succeed, while a fault is to come.
    countdown: Option<usize>,
    failed: Vec<String>,
}

/// A device on which one of the calls that `is_target` picks fails when the plan says so.
fn faulty(
    staged: bool,
    fault: Fault,
    is_target: impl Fn(&str) -> bool + Send + Sync + 'static,
    plan: &Arc<Mutex<Plan>>,
) -> Result<Executor, Error> {
    let plan = plan.clone();
    // Too little memory for all the arrays of the work at once, so that some are swapped.
    let options =
        DeviceOptions::default().memory_limit(14 * LENGTH as u64).force_transfer_queue(staged).staging_bytes(16 << 10);
    let options = options.inject_faults(move |call| {
        let mut plan = plan.lock().unwrap();
        let left = plan.countdown.filter(|_| is_target(call))?;
        plan.countdown = left.checked_sub(1);
        (left == 0).then(|| plan.failed.push(call.into())).map(|()| fault)
    });
    Ok(Executor::new(Device::open(&options)?))
}

/// Uploads, a loop with feeds, donation, swapping, a profile and downloads. What does not fail must be right.
fn work(executor: &Executor) -> Result<(), Error> {
    let mut asm = Assembler::new([vector(LENGTH), vector(1)], Shape::tuple([vector(LENGTH), vector(1)]));
    let (total, count) = (asm.aliased(0, (0, 0), AliasKind::May), asm.aliased(1, (1, 0), AliasKind::May));
    let (term, one) = (asm.temporary(LENGTH as u64), asm.constant(&[1]));
    let body = vec![
        Thunk::new("in", ThunkKind::Infeed(value(term))),
        asm.add(total, term, total),
        asm.add(count, one, count),
        Thunk::new("out", ThunkKind::Outfeed(value(count))),
    ];
    let body = while_below(&mut asm, count, 2, body);
    let (summing, feeds) = (executor.load(asm.finish([body]))?, executor.feeds());
    let mut asm = Assembler::new([vector(LENGTH)], vector(LENGTH));
    let (x, square) = (asm.parameter(0, 0), asm.result(0));
    let body = asm.multiply(x, x, square);
    let squaring = executor.load(asm.finish([body]))?;

    let [idle, start] = [7, 1].map(|it| executor.upload(&literal(&[it; LENGTH])));
    let (idle, zero) = (idle?, executor.upload(&literal(&[0]))?);
    (0..2).try_for_each(|_| feeds.infeed(literal(&[5; LENGTH]), PATIENCE))?;
    let summed = summing.execute([Argument::from(start?), (&zero).into()], &RunOptions::default())?;
    for count in 1..=2 {
        let entry = feeds.outfeed(PATIENCE);
        assert!(entry.as_ref().err().is_none_or(|error| error.code() != Code::DeadlineExceeded), "nobody was told");
        assert_eq!(entry?, literal(&[count]).into());
    }
    for profile in [false, true] {
        let squared = squaring.execute([&summed.results()[0]], &RunOptions::default().profile(profile))?;
        assert_eq!(squared.results()[0].to_vec::<u32>()?, [121; LENGTH]);
    }
    assert_eq!(idle.to_vec::<u32>()?, [7; LENGTH]);
    Ok(())
}

/// The names of the calls that opening a device and [`work`] make.
fn kinds_of_call(staged: bool) -> impl Iterator<Item = String> {
    let kinds = Arc::<Mutex<BTreeSet<String>>>::default();
    let (seen, plan) = (kinds.clone(), Arc::new(Mutex::new(Plan { countdown: Some(0), ..Plan::default() })));
    let note = move |call: &str| {
        seen.lock().unwrap().insert(call.into());
        false
    };
    work(&faulty(staged, Fault::OutOfMemory, note, &plan).unwrap()).unwrap();
    kinds.lock().unwrap().clone().into_iter()
}

#[test]
fn after_any_call_runs_out_of_memory_the_executor_works_and_holds_nothing() {
    let plan = Arc::<Mutex<Plan>>::default();
    let arm = |countdown| std::mem::replace(&mut plan.lock().unwrap().countdown, countdown);
    // One kind of call at a time: how often the timeline is asked depends on timing, and would shift the others' turns.
    for (staged, kind) in [false, true].into_iter().flat_map(|staged| kinds_of_call(staged).map(move |it| (staged, it)))
    {
        let open = |calls| {
            arm(Some(calls));
            let kind = kind.clone();
            let opened = faulty(staged, Fault::OutOfMemory, move |call| call == kind, &plan);
            opened.inspect_err(|error| assert_eq!(error.code(), Code::ResourceExhausted)).ok()
        };
        let executor = (0..).find_map(open).unwrap();
        for calls in 0.. {
            arm(Some(calls));
            let outcome = work(&executor);
            let _ = executor.synchronize();
            let was_spared = arm(None).is_some();
            assert!(
                outcome.as_ref().err().is_none_or(|it| it.code() == Code::ResourceExhausted),
                "{kind} {calls}: {outcome:?}"
            );
            executor.synchronize().unwrap();
            executor.device().drain().unwrap();
            executor.feeds().clear();
            assert_eq!(executor.memory_info().used, 0, "after {kind} {calls}");
            if was_spared {
                outcome.unwrap();
                break;
            }
        }
    }
    let failed = BTreeSet::from_iter(plan.lock().unwrap().failed.clone());
    let expected =
        ["vkAllocateMemory", "vkCreateComputePipelines", "vkCreateQueryPool", "vkQueueSubmit", "vkWaitSemaphores"];
    assert!(expected.iter().all(|&call| failed.contains(call)), "{failed:?}");
}

#[test]
fn a_device_that_is_lost_at_any_point_fails_everything_and_names_its_work() {
    let (plan, mut messages) = (Arc::<Mutex<Plan>>::default(), String::new());
    let is_target = |call: &str| ["vkQueueSubmit", "vkWaitSemaphores"].contains(&call);
    for calls in 0.. {
        plan.lock().unwrap().countdown = Some(calls);
        let executor = faulty(false, Fault::DeviceLost, is_target, &plan).unwrap();
        let outcome = work(&executor);
        if plan.lock().unwrap().countdown.take().is_some() {
            // Also shows that a new device works.
            outcome.unwrap();
            break;
        }
        let later = executor.upload(&literal(&[1])).and_then(|buffer| buffer.to_literal());
        for error in outcome.err().into_iter().chain([later.unwrap_err(), executor.synchronize().unwrap_err()]) {
            assert_eq!(error.code(), Code::Unavailable, "{calls}: {error}");
            // Another thread may have seen all the work end just before a wait failed.
            let was_submitting = error.to_string().contains("vkQueueSubmit");
            assert!(!was_submitting || error.to_string().contains("the work in flight was "), "{calls}: {error}");
            messages += &error.to_string();
        }
    }
    assert!(["`multiply` of `test`", "`less` of `test`", "a copy or fill"].iter().all(|it| messages.contains(it)));
}

#[test]
fn a_failure_after_the_last_feed_still_reaches_the_producer() {
    let options =
        DeviceOptions::default().inject_faults(|call| (call == "vkQueueSubmit").then_some(Fault::OutOfMemory));
    let executor = Executor::with_options(Device::open(&options).unwrap(), &Options::default().infeed_capacity(1));
    let mut asm = Assembler::new([], vector(1));
    let result = asm.result(0);
    let executable = asm.load(&executor, [Thunk::new("in", ThunkKind::Infeed(value(result))), fill(7, result)]);
    let feed = || executor.feeds().infeed(literal(&[1]), Duration::ZERO).map_err(|error| error.code());
    assert_eq!(feed(), Ok(()));
    assert_eq!(start(&executable, []).wait().unwrap_err().code(), Code::ResourceExhausted);
    assert_eq!([feed(), feed()], [Ok(()), Err(Code::ResourceExhausted)]);
}

#[test]
fn dropping_everything_ends_the_work_in_flight_and_closes_the_device() {
    // The device holds the plan for as long as any of its objects lives.
    let plan = Arc::<Mutex<Plan>>::default();
    for staged in [false, true] {
        let executor = faulty(staged, Fault::DeviceLost, |_| false, &plan).unwrap();
        let mut asm = Assembler::new([], vector(1));
        let result = asm.result(0);
        let (out, starve) = (ThunkKind::Outfeed(value(result)), ThunkKind::Infeed(value(result)));
        let body = [fill(7, result), Thunk::new("out", out), Thunk::new("in", starve)];
        let (starving, add) = (asm.load(&executor, body), adder(&executor, 1, None));
        let run = starving.execute_without_arguments(&RunOptions::default().feed_timeout(Duration::MAX)).unwrap();
        let behind = start(&add, [&run.results()[0], &upload(&executor, &[1])]);
        let (feeds, ends) = (executor.feeds().clone(), [run.done(), behind.done()]);
        assert_eq!(feeds.outfeed(PATIENCE).unwrap(), literal(&[7]).into());

        drop((executor, starving, add, run, behind));
        assert_eq!(feeds.outfeed(PATIENCE).unwrap_err().code(), Code::Cancelled);
        assert_eq!(ends.map(|end| Error::from(end.wait().unwrap_err()).code()), [Code::Cancelled; 2]);
        assert_eq!(Arc::strong_count(&plan), 1);
    }
}
