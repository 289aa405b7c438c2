//! The scan emitter. Some lanes share each segment, or just one has it, and they go along it a tile at a time.

use xlava_kernel::{Bundle, Index, Threads, Value};

use super::elemental::{Elemental, Parts};
use super::summation::{PLAIN_CHAIN, nothing, two_sum};
use super::walk::distribute;
use crate::analysis::{Intrinsic, IntrinsicKind, adds_floats, count};
use crate::schedule::scan::{ScanMethod, ScanPlan};
use crate::schedule::{LARGEST_RADIX, run_length};

struct Scan<'a, 'k> {
    elemental: &'a Elemental<'k>,
    step: Intrinsic,
    lanes: usize,
    run: usize,
    /// The invocations of a workgroup, if lanes share segments.
    threads: usize,
}

pub(super) fn emit(elemental: &Elemental, plan: &ScanPlan) {
    let (k, step) = (elemental.k, plan.step);
    let &[outer, extent, inner] = elemental.dims() else { unreachable!("a scan has three axes") };
    let grid = [outer, extent.div_ceil(step.length), inner];
    match plan.method {
        ScanMethod::Alone(distribution) => {
            let scan = Scan { elemental, step, lanes: 1, run: plan.run, threads: distribution.threads.count };
            distribute(k, distribution, |segment| {
                scan.segment(&segment.delinearize(&grid), &0.into(), k.boolean(true))
            });
        }
        ScanMethod::Shared { lanes, threads, .. } => {
            let scan = Scan { elemental, step, lanes, run: plan.run, threads };
            let (segments, teams) = (count(&grid), threads / lanes);
            k.launch(segments.div_ceil(teams), Threads { count: threads, in_subgroups: true }, |workgroup, thread| {
                let segment = workgroup * teams + &thread / lanes;
                scan.segment(&segment.within(segments).delinearize(&grid), &thread, k.below(&segment, segments));
            });
        }
    }
}

impl<'k> Scan<'_, 'k> {
    fn is_reversed(&self) -> bool {
        self.step.kind == IntrinsicKind::ReverseScan
    }

    /// Joins what the scan met first with what it met next. The reducer sees them as the array has them.
    fn join(&self, first: &Parts<'k>, next: &Parts<'k>) -> Parts<'k> {
        let (left, right) = if self.is_reversed() { (next, first) } else { (first, next) };
        self.elemental.call(self.step.function, left.iter().chain(right).copied())
    }

    /// Scans the segment whose seed is at `seed`, and stores the results if it `exists`.
    fn segment(&self, seed: &[Index], thread: &Index, exists: Value<'k>) {
        let (elemental, k, dims, length) = (self.elemental, self.elemental.k, self.elemental.dims(), self.step.length);
        let (arrays, seeds) = elemental.root().operands.split_at(elemental.root().operands.len() / 2);
        let fetch =
            |operands: &[_], at: &[Index]| -> Parts<'k> { operands.iter().map(|&x| elemental.get(x, at)).collect() };
        // Counts from the other end in a reversed scan.
        let flip = |i: &Index, extent: usize| if self.is_reversed() { Index::from(extent) - 1 - i } else { i.clone() };
        let number = flip(&seed[1], dims[1].div_ceil(length));
        let (tile, width) = (self.lanes * self.run, if dims[2] == 1 { run_length(dims[1], self.run) } else { 1 });
        let pieces = dims[1] / width;

        // A long float sum keeps its total so far in `base`, and carries along only what rounding has lost of that.
        let (steps, start) = (length.div_ceil(tile), fetch(seeds, seed));
        let chain = if self.lanes == 1 { length } else { steps };
        let is_compensated = chain > PLAIN_CHAIN && adds_floats(&elemental.module[self.step.function]);
        let state = if is_compensated { (nothing(&start), start) } else { (start, Vec::new()) };

        k.fold(steps, state, |step, (carry, base)| {
            // Only a line's last segment ends within a tile, so what lies past the end affects nothing that is stored.
            let first = (&number * length + step * tile + thread % self.lanes * self.run) / width;
            let point = |offset: usize| {
                let along = (&first + offset / width).within(pieces) * width + offset % width;
                vec![seed[0].clone(), flip(&along, dims[1]), seed[2].clone()]
            };
            let values: Vec<_> = (0..self.run).map(|offset| fetch(arrays, &point(offset))).collect();
            let (mut total, after) = self.across_lanes(carry, &values, thread);
            let mut totals = Vec::new();
            for value in &values {
                total = self.join(&total, value);
                totals.push(if is_compensated { self.join(&base, &total) } else { total.clone() });
            }
            for (piece, run) in totals.chunks_mut(width).enumerate() {
                let lowest = piece * width + if self.is_reversed() { width - 1 } else { 0 };
                if self.is_reversed() {
                    run.reverse();
                }
                let position = Index::linearize(&point(lowest), dims);
                k.when(exists & k.below(&first + piece, pieces), || elemental.store(&position, run));
            }
            let carry = after.unwrap_or(total);
            if !is_compensated {
                return (carry, base);
            }
            let (base, error) = two_sum(base[0], carry[0]);
            (vec![error], vec![base])
        });
    }

    /// The total up to this lane's `values`, and, if it has company, that up to the end of the tile.
    fn across_lanes(&self, carry: Parts<'k>, values: &[Parts<'k>], thread: &Index) -> (Parts<'k>, Option<Parts<'k>>) {
        let k = self.elemental.k;
        if self.lanes == 1 {
            return (carry, None);
        }
        // Each round joins `radix` neighbouring spans of lanes, and notes the totals of those before this lane's.
        let mut total = values[1..].iter().fold(values[0].clone(), |total, value| self.join(&total, value));
        let (mut span, mut before) = (1, Vec::new());
        while span < self.lanes {
            let radix = if span < k.subgroup_size() { 2 } else { (self.lanes / span).min(LARGEST_RADIX) };
            let place = thread / span % radix;
            let spans: Vec<Parts<'k>> = if span < k.subgroup_size() {
                let (other, is_first) = (k.shuffle_xor(&total, span), k.same(&place, 0));
                vec![is_first.select(total.clone(), other.clone()), is_first.select(other, total)]
            } else {
                let shared: Vec<_> =
                    total.values().iter().map(|value| k.shared(value.ty(), self.threads / span)).collect();
                k.when(k.same(thread % span, 0), || {
                    shared.iter().zip(total.values()).for_each(|(array, value)| array.store(&(thread / span), value));
                });
                k.barrier();
                let first = thread / (span * radix) * radix;
                let load = |place: usize| total.with_values(shared.iter().map(|array| array.load(&(&first + place))));
                let spans = (0..radix).map(load).collect();
                k.barrier();
                spans
            };
            total = spans[0].clone();
            let mut earlier = total.clone();
            for (at, next) in spans.iter().enumerate().skip(1) {
                earlier = k.same(&place, at).select(total.clone(), earlier);
                total = self.join(&total, next);
            }
            before.push((k.below(0, place), earlier));
            span *= radix;
        }
        let take = |prefix: Parts<'k>, (any, earlier): (Value<'k>, _)| any.select(self.join(&prefix, &earlier), prefix);
        (before.into_iter().rev().fold(carry.clone(), take), Some(self.join(&carry, &total)))
    }
}
