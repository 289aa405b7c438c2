//! Scatters of 32- and 64-bit integers, as in a histogram, with an atomic for each word of an update.
//!
//! Where the result is small, each workgroup first gathers its updates in a copy in shared memory.

use xlava_kernel::{Atomic, Index, Type, Value};

use super::Emitter;
use crate::analysis::count;
use crate::codegen::walk::distribute;
use crate::schedule::Distribution;

/// Applies an atomic to the word at a position, and gives what it was.
type Cells<'a, 'k> = &'a dyn Fn(&Index, Value<'k>) -> Value<'k>;

pub(super) fn emit<'k>(emitter: &Emitter<'_, 'k>, op: Atomic) {
    let (k, plan) = (emitter.elemental.k, emitter.plan);
    let elements = count(emitter.windows.whole);
    let width = emitter.elemental.root().shape.byte_size() / elements / 4;
    let result = k.output(emitter.elemental.body.parameters().len(), 4, elements * width);
    let in_result = |position: &Index, word| result.atomic(op, position, word);
    if plan.private_bytes == 0 {
        return distribute(k, plan.distribution, |task| apply(emitter, op, &task, &in_result));
    }

    let Distribution { tasks, threads, workgroups, tasks_per_thread } = plan.distribution;
    k.launch(workgroups, threads, |workgroup, thread| {
        let (copy, neutral) = (k.shared(Type::U32, elements * width), k.constant(Type::U32, neutral(op)));
        let for_each_element = |visit: &dyn Fn(Index)| {
            k.repeat(elements.div_ceil(threads.count), |turn| {
                let element = turn * threads.count + &thread;
                k.when(k.below(&element, elements), || visit(element.within(elements)));
            });
        };
        for_each_element(&|element| (0..width).for_each(|word| copy.store(&(&element * width + word), neutral)));
        k.barrier();
        k.repeat(tasks_per_thread, |step| {
            let task = (workgroup * tasks_per_thread + step) * threads.count + &thread;
            let in_copy = |position: &Index, word| copy.atomic(op, position, word);
            k.when(k.below(&task, tasks), || apply(emitter, op, &task.within(tasks), &in_copy));
        });
        k.barrier();
        for_each_element(&|element| {
            let words = Vec::from_iter((0..width).map(|word| copy.load(&(&element * width + word))));
            let is_touched = words.iter().fold(k.boolean(false), |any, word| any | word.ne(neutral));
            k.when(is_touched, || combine(op, &element, &words, &in_result));
        });
    });
}

/// Applies update number `task`.
fn apply<'k>(emitter: &Emitter<'_, 'k>, op: Atomic, task: &Index, cells: Cells<'_, 'k>) {
    let at = task.delinearize(emitter.windows.space);
    let starts = emitter.starts(&at);
    emitter.elemental.k.when(emitter.fits(&starts), || {
        let bits = emitter.updates_at(&at, 0)[0].to_bits();
        let words = if bits.ty() == Type::U64 { vec![bits.low(), bits.high()] } else { vec![bits] };
        combine(op, &emitter.destination(&at, &starts), &words, cells);
    });
}

/// A 64-bit sum needs no wider atomic: whoever makes the low word wrap carries one into the high word.
fn combine<'k>(op: Atomic, element: &Index, words: &[Value<'k>], cells: Cells<'_, 'k>) {
    let before = cells(&(element * words.len()), words[0]);
    if let &[low, high] = words {
        let high = if op == Atomic::Add { high + (before + low).lt(low).cast(Type::U32) } else { high };
        high.kernel().when(high.ne(neutral(op)), || _ = cells(&(element * 2 + 1), high));
    }
}

/// The word that changes nothing.
fn neutral(op: Atomic) -> u32 {
    match op {
        Atomic::Add | Atomic::Or | Atomic::Xor | Atomic::UnsignedMax => 0,
        Atomic::And | Atomic::UnsignedMin => u32::MAX,
        Atomic::SignedMin => i32::MAX.cast_unsigned(),
        Atomic::SignedMax => i32::MIN.cast_unsigned(),
    }
}
