//! The memory manager.

use xlava_executor::{Buffer, CustomCall, DeviceOptions, ExecuteOptions, Executor, Handles, TupleInput};
use xlava_shape::{ArrayShape, Code, ElementType, ShapeTree};

use crate::assembler::*;

/// Elements of a vector of one page.
const LENGTH: usize = 1024;
const PAGE: u64 = 4096;

/// Room for that many vectors and a few constants.
fn pages(count: u64) -> DeviceOptions {
    DeviceOptions::default().memory_limit(count * PAGE + 1024)
}

fn calls(executor: &Executor, operation: &str) -> u64 {
    executor.metrics().get(operation).map_or(0, |metric| metric.calls)
}

#[test]
fn handles_of_four_times_the_limit_are_read_and_computed_on() {
    for options in [pages(8), pages(8).force_staging(true).staging_bytes(2048), pages(8).force_transfer_queue(true)] {
        let handles = Handles::new(open(options));
        let executor = handles.executor();
        let add = handles.register(adder(executor, LENGTH, None)).unwrap();
        let ramp = |from: u32, step: u32| literal(&Vec::from_iter((0..LENGTH as u32).map(|i| from + step * i))).into();
        let all: Vec<_> = (0..34).map(|i| handles.allocate(&ramp(i, 1)).unwrap()).collect();
        let memory = executor.memory_info();
        assert!(memory.used + memory.swapped >= 4 * memory.total, "{memory:?}");

        let sum = |pair: &[_]| handles.execute(add, pair, &ExecuteOptions::default()).unwrap().handles[0];
        let sums: Vec<_> = all.windows(2).map(sum).collect();
        (0..).zip(&sums).for_each(|(i, &sum)| assert_eq!(handles.read(sum).unwrap(), ramp(2 * i + 1, 2)));
        (0..).zip(&all).for_each(|(i, &handle)| assert_eq!(handles.read(handle).unwrap(), ramp(i, 1)));
        assert!(executor.memory_info().peak <= memory.total && calls(executor, "swap_in") > 0);
    }
}

#[test]
fn the_least_recently_used_goes_first_and_a_run_pins_its_inputs() {
    let executor = open(pages(4));
    let add = adder(&executor, LENGTH, None);
    let buffers = [0, 1, 2, 3].map(|i| upload(&executor, &[i; LENGTH]));
    let resident = || buffers.each_ref().map(Buffer::is_resident);
    read(&buffers[0]);
    let _fifth = upload(&executor, &[4; LENGTH]);
    assert_eq!(resident(), [true, false, true, true]);
    // The program's one constant was older still.
    assert_eq!((read(&buffers[1])[0], executor.memory_info().swapped), (1, PAGE + 8));

    assert_eq!(read_all(&start(&add, [&buffers[1], &buffers[2]])), [[3; LENGTH]]);
    assert_eq!(resident()[1..], [true, true, false]);
}

#[test]
fn looking_a_handle_up_makes_it_recent_and_shared_leaves_swap_once() {
    let handles = Handles::new(open(pages(2)));
    let allocate = |value| handles.allocate(&literal(&[value; LENGTH]).into()).unwrap();
    let shared = allocate(1);
    let pair = handles.make_tuple(&ShapeTree::tuple(vec![ShapeTree::Leaf(TupleInput::Keep(shared)); 2])).unwrap();
    let other = handles.buffers(allocate(2)).unwrap().into_leaves().remove(0);
    handles.shape(shared).unwrap();
    allocate(3);
    assert!(!other.is_resident());
    allocate(4);
    assert_eq!((handles.executor().memory_info().swapped, calls(handles.executor(), "swap_out")), (2 * PAGE, 2));

    handles.write(shared, &literal(&[9; LENGTH]).into()).unwrap();
    assert_eq!(handles.read(pair).unwrap().into_leaves(), vec![literal(&[9; LENGTH]); 2]);
}

#[test]
fn waiting_and_trimming_come_before_swapping() {
    let executor = open(pages(4));
    let (x, mut asm) = (upload(&executor, &[1; LENGTH]), Assembler::new([vector(LENGTH)], vector(LENGTH)));
    let (input, arena, result) = (asm.parameter(0, 0), asm.temporary(LENGTH as u64), asm.result(0));
    let body = [repeat(300, [copy(input, arena)]), asm.add(input, arena, result)];
    let executable = asm.load(&executor, body);
    // Dropped results hold their memory until their runs end, and the arena its own after that.
    (0..10).for_each(|_| drop(start(&executable, [&x])));
    let large = upload(&executor, &[7; 3 * LENGTH]);
    assert_eq!(calls(&executor, "swap_out"), 0);
    drop(large);
    assert_eq!(read_all(&start(&executable, [&x])), [[2; LENGTH]]);
}

#[test]
fn executables_share_one_arena() {
    let executor = open(DeviceOptions::default());
    let executables = [2, 3, 1].map(|count| {
        let mut asm = Assembler::new([], vector(1));
        let (arena, result) = (asm.temporary(u64::from(count) * LENGTH as u64), asm.result(0));
        asm.load(&executor, [fill(count, arena), copy(arena.part(arena.size - 4, 4), result)])
    });
    let runs = executables.each_ref().map(|executable| start(executable, []));
    assert_eq!(runs.map(|run| read_all(&run)[0][0]), [2, 3, 1]);
    assert_eq!(executor.memory_info().used, 3 * PAGE);
    drop(executables);
    assert_eq!(executor.memory_info().used, 0);
}

#[test]
fn the_top_of_the_ladder_reports_the_sizes_and_leaves_all_usable() {
    let executor = open(pages(2));
    let add = adder(&executor, LENGTH, None);
    let (a, b) = (upload(&executor, &[1; LENGTH]), upload(&executor, &[2; LENGTH]));
    let error = add.execute([&a, &b], &Default::default()).unwrap_err().error;
    assert_eq!(error.code(), Code::ResourceExhausted);
    assert_eq!(error.to_string(), "out of device memory: 4096 bytes were asked for, with 8448 of 9216 in use");
    assert_eq!(calls(&executor, "compact"), 1);
    let hopeless = executor.allocate(&ArrayShape::new(ElementType::U8, [1 << 20])).unwrap_err();
    assert_eq!((hopeless.code(), calls(&executor, "compact")), (Code::ResourceExhausted, 1));

    assert_eq!(read_all(&start(&add, [&b, &b])), [[4; LENGTH]]);
    assert_eq!(read(&a), [1; LENGTH]);
}

#[test]
fn a_failed_result_stays_failed_through_swapping() {
    let executor = open(pages(3));
    executor.register("faulty", CustomCall::closure(|_| Err("no luck".into()))).unwrap();
    let add = adder(&executor, LENGTH, None);
    let failed = start(&executor.load(caller("faulty", LENGTH, b"")).unwrap(), [&upload(&executor, &[1; LENGTH])]);
    let (failed, _large) = (&failed.results()[0], upload(&executor, &[1; 3 * LENGTH]));
    assert!(!failed.is_resident() && failed.to_literal().is_err());
    assert!(start(&add, [failed, failed]).wait().unwrap_err().to_string().ends_with("no luck"));
}

#[test]
fn compaction_gives_fragmented_memory_back() {
    const MEBIBYTE: usize = 1 << 18;
    let executor = open(DeviceOptions::default());
    let empty = executor.memory_info().reserved;
    // One buffer is kept from each of several pieces of the driver's memory.
    let (mut kept, mut dropped, mut reserved) = (Vec::new(), Vec::new(), empty);
    while kept.len() < 3 {
        dropped.push(executor.allocate(&ArrayShape::new(ElementType::U32, [MEBIBYTE])).unwrap());
        if std::mem::replace(&mut reserved, executor.memory_info().reserved) < reserved {
            kept.push(upload(&executor, &vec![kept.len() as u32; MEBIBYTE]));
        }
    }
    drop(dropped);
    executor.device().trim();
    let scattered = executor.memory_info();
    executor.compact().unwrap();
    let packed = executor.memory_info();
    assert!(packed.reserved < scattered.reserved, "{scattered:?} became {packed:?}");
    assert_eq!((packed.used, packed.swapped), (scattered.used, 0));
    (0..).zip(&kept).for_each(|(i, buffer)| assert!(read(buffer) == vec![i; MEBIBYTE]));
}

#[test]
fn threads_share_a_tight_limit() {
    let handles = Handles::new(open(pages(4)));
    let add = handles.register(adder(handles.executor(), LENGTH, Some(xlava_program::AliasKind::May))).unwrap();
    let plain = adder(handles.executor(), LENGTH, None);
    std::thread::scope(|scope| {
        for thread in 1..=6 {
            let (handles, plain) = (&handles, &plain);
            scope.spawn(move || {
                let [total, step] =
                    [0, thread].map(|value| handles.allocate(&literal(&[value; LENGTH]).into()).unwrap());
                for round in 1..=40 {
                    handles
                        .release(&handles.execute(add, &[total, step], &ExecuteOptions::default()).unwrap().handles)
                        .unwrap();
                    let x = handles.buffers(total).unwrap().into_leaves().remove(0);
                    assert_eq!(read_all(&start(plain, [&x, &x])), [[2 * round * thread; LENGTH]]);
                }
            });
        }
    });
}

#[test]
fn a_pinned_buffer_comes_back_and_stays_at_its_address() {
    let executor = open(pages(2));
    let [first, second, third] = [1, 2, 3].map(|i| upload(&executor, &[i; LENGTH]));
    assert!(!first.is_resident());
    let pinned = first.pin().unwrap();
    let _later = [4, 5].map(|i| upload(&executor, &[i; LENGTH]));
    executor.compact().unwrap();
    assert_eq!(first.address(), Some(pinned.address()));

    let also_pinned = second.pin().unwrap();
    assert_eq!(third.pin().unwrap_err().code(), Code::ResourceExhausted);
    drop(pinned);
    drop(third.pin().unwrap());
    assert_eq!((first.address(), second.address()), (None, Some(also_pinned.address())));
    assert_eq!(first.to_vec::<u32>().unwrap(), [1; LENGTH]);
}
