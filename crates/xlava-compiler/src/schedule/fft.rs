//! How long a pass of a Fourier transform may be, and the plan for one.

use std::fmt;

use xlava_hlo::InstructionId;
use xlava_kernel::{Index, Threads};
use xlava_shape::ElementType;
use xlava_target::Target;

use super::threads::{SMALLEST_WORKGROUP, one_subgroup};
use super::{Problem, Resources, floor_power_of_two, on_gpu};
use crate::analysis::{Epilogue, FftPass, Trace, Unknowns, dims, prime_factors};

/// The largest butterflies that leave a GPU enough registers to hide latency.
const GPU_RADIX: usize = 16;
const GPU_F64_RADIX: usize = 8;
/// A pass has a copy of what feeds it for each point. With more, a software driver takes seconds to compile it.
const SOFTWARE_RADIX: usize = 8;
/// Each emulated operation is a long run of instructions.
const EMULATED_RADIX: usize = 4;

/// The butterfly for a prime has a product for each pair of its points. Past this, Bluestein's algorithm is shorter.
const LARGEST_EMULATED_PRIME: usize = 5;

/// Where the elements of a line lie apart, a workgroup takes neighbouring lines: enough to fill a sector of a cache
/// line, and a whole one if there is room.
const FEWEST_STRIDED_LINES: usize = 4;
const MOST_STRIDED_LINES: usize = 16;

const USUAL_WORKGROUP: usize = 64;
const LARGEST_WORKGROUP: usize = 256;

/// The elements that a lane of a software workgroup should transform, to spread the cost of starting one.
const ELEMENTS_PER_LANE: usize = 256;

/// What one pass can do on a target.
#[derive(Clone, Copy)]
pub(crate) struct FftLimits {
    radix: usize,
    prime: usize,
    /// The elements that shared memory holds, or zero if the schedule does without it.
    capacity: usize,
}

impl FftLimits {
    /// For complex numbers with parts of type `part`.
    pub(crate) fn of(target: &Target, part: ElementType) -> Self {
        let largest_prime = target.tuning.largest_fft_prime as usize;
        let (radix, prime) = match (part == ElementType::F64, on_gpu(target)) {
            (true, _) if !target.features.float64 => (EMULATED_RADIX, LARGEST_EMULATED_PRIME),
            (true, true) => (GPU_F64_RADIX, largest_prime),
            (false, true) => (GPU_RADIX, largest_prime),
            (_, false) => (SOFTWARE_RADIX, largest_prime),
        };
        let shared_bytes = if on_gpu(target) { target.limits.shared_memory_bytes as usize } else { 0 };
        FftLimits { radix, prime, capacity: shared_bytes / (2 * part.byte_size()) }
    }

    /// Whether a pass can have several stages. If not, each invocation does one butterfly.
    pub(crate) fn has_stages(self) -> bool {
        self.capacity > 0
    }

    /// The length of each pass for lines whose elements lie `stride` apart, unless a prime factor is too large.
    pub(crate) fn passes(self, length: usize, stride: usize) -> Option<Vec<usize>> {
        if prime_factors(length).last() > Some(&self.prime) {
            return None;
        }
        if length * stride.min(FEWEST_STRIDED_LINES) <= self.capacity {
            return Some(vec![length]);
        }
        Some(balanced_factors(length, (self.capacity / FEWEST_STRIDED_LINES).max(self.radix)))
    }

    /// The stages of a pass of `length`.
    pub(crate) fn radices(self, length: usize) -> Vec<usize> {
        balanced_factors(length, self.radix)
    }
}

/// Few factors of `n`, of about equal size and the largest first. Only a prime may exceed `most`.
fn balanced_factors(n: usize, most: usize) -> Vec<usize> {
    let primes = prime_factors(n);
    let in_parts = |parts: usize| {
        let mut factors = vec![1; parts];
        for prime in primes.iter().rev() {
            *factors.iter_mut().min().expect("there is a part") *= prime;
        }
        factors.sort_unstable_by(|a, b| b.cmp(a));
        factors
    };
    let fit = |factors: &Vec<usize>| factors.iter().all(|factor| *factor <= most || primes.contains(factor));
    (1..=primes.len()).map(in_parts).find(fit).expect("the primes themselves fit")
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct FftPlan {
    pub threads: Threads,
    /// The lines that a workgroup transforms at once.
    pub lines: usize,
    /// How many times it does so.
    pub turns: usize,
    /// What neighbouring invocations take while they load, and while they store.
    pub loads: Neighbours,
    pub stores: Neighbours,
    /// The distance in shared memory between lines, and then between the elements of each stage's butterflies.
    pub strides: Vec<usize>,
    shared_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Neighbours {
    Points,
    Lines,
}

impl Neighbours {
    /// Those that are nearest in memory, if `position` is where any point of an array of `dims` lies.
    fn nearest(position: &Index, dims: &[usize]) -> Neighbours {
        let stride = |axis: usize| Trace::stride(position, axis, dims[axis]);
        match [3, 1, 0].into_iter().find(|&axis| dims[axis] > 1) {
            Some(axis) if (1..stride(FftPass::AXIS)).contains(&stride(axis)) => Neighbours::Lines,
            _ => Neighbours::Points,
        }
    }
}

impl FftPlan {
    pub(super) fn new(Problem { body, target, .. }: Problem, hero: InstructionId, pass: &FftPass) -> Self {
        let operand = body[hero].operands[0];
        let (input, output) = (body[operand].array(), dims(&body[hero].shape));
        let (length, all_lines) = (pass.length(), input.element_count() / pass.length());

        let trace = Trace::new(body, [(operand, Unknowns::any_point(input.dims()))]);
        let source = trace.largest_load(body).map(|(_, position)| position);
        let loads = source.map_or(Neighbours::Points, |position| Neighbours::nearest(&position, input.dims()));
        let epilogue = Epilogue::of(body, hero).expect("fusion admits a pass only with an epilogue");
        let destination = epilogue.destination(Unknowns::any_point(output));
        let stores = Neighbours::nearest(&Index::linearize(&destination, dims(body.result_shape())), output);

        if !on_gpu(target) {
            let threads = one_subgroup(target);
            let (lines, turns) = (threads.count.min(all_lines), ELEMENTS_PER_LANE.div_ceil(length));
            return FftPlan { threads, lines, turns, loads, stores, strides: Vec::new(), shared_bytes: 0 };
        }

        let butterflies = length / pass.radices[0];
        let is_strided = [loads, stores].contains(&Neighbours::Lines);
        let wanted = (USUAL_WORKGROUP / butterflies).max(if is_strided { MOST_STRIDED_LINES } else { 1 });
        let capacity = FftLimits::of(target, input.element_type().real_type()).capacity;
        let lines = floor_power_of_two(wanted.min(capacity / length).min(all_lines));
        let most_threads = floor_power_of_two(LARGEST_WORKGROUP.min(target.limits.workgroup_size as usize));
        let count = (lines * butterflies).next_power_of_two().max(SMALLEST_WORKGROUP).min(most_threads);

        // Odd strides spread the elements over the banks, whichever digit of their position varies.
        let padded = strides(&pass.radices, |stride| stride | 1);
        let strides = if lines * padded[0] <= capacity { padded } else { strides(&pass.radices, |stride| stride) };
        let slots = if pass.is_staged() { lines * strides[0] } else { 0 };
        let shared_bytes = slots * input.element_type().byte_size();
        FftPlan {
            threads: Threads { count, in_subgroups: false },
            lines,
            turns: 1,
            loads,
            stores,
            strides,
            shared_bytes,
        }
    }

    pub(super) fn resources(&self) -> Resources {
        Resources { threads: self.threads.count, shared_bytes: self.shared_bytes }
    }
}

/// The size of an array of `dims`, and then its row-major strides, with each made larger by `pad`.
fn strides(dims: &[usize], pad: impl Fn(usize) -> usize) -> Vec<usize> {
    let mut strides = vec![1];
    for extent in dims.iter().rev() {
        strides.insert(0, pad(strides[0] * extent));
    }
    strides
}

impl fmt::Display for FftPlan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [loads, stores] = [self.loads, self.stores].map(|neighbours| match neighbours {
            Neighbours::Points => "points",
            Neighbours::Lines => "lines",
        });
        write!(
            f,
            "fft lines={} turns={} loads={loads} stores={stores} shared={}",
            self.lines, self.turns, self.shared_bytes
        )
    }
}
