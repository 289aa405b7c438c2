//! The emitter for a pass of a Fourier transform: mixed radices, decimated in frequency, in place in shared memory.
//!
//! A position in a line has a digit for each stage, the first stage's highest. A butterfly takes all the values of its
//! stage's digit and puts its results back in the same slots, so a stage needs one barrier and no second buffer. At the
//! end each slot holds the frequency with the same digits in reverse. The first stage loads from the operand and the
//! last stores to the result, so a pass of one stage needs no shared memory.

mod butterfly;

use xlava_hlo::InstructionId;
use xlava_kernel::math::Complex;
use xlava_kernel::{Element, Index, Shared, Type, Value};
use xlava_shape::ElementType;

use self::butterfly::multiply;
use super::elemental::Elemental;
use super::walk::Block;
use crate::analysis::{Epilogue, FftOutput, FftPass, Point, count, dims};
use crate::schedule::fft::{FftPlan, Neighbours};
use crate::schedule::run_length;

/// One invocation's view of the lines that its workgroup transforms at once.
struct Emitter<'a, 'k> {
    elemental: &'a Elemental<'k>,
    plan: &'a FftPlan,
    pass: &'a FftPass,
    operands: &'k [InstructionId],
    epilogue: &'a Epilogue<'k>,
    slots: Option<Shared<'k>>,
    thread: &'a Index,
    /// The extents of the axes that are not transformed.
    space: [usize; 3],
    /// The lines are a `block` of the row that begins with line `row_start`.
    row_start: Index,
    block: Block,
}

pub(super) fn emit(elemental: &Elemental, plan: &FftPlan) {
    let (k, body) = (elemental.k, elemental.body);
    let (hero, pass) = &FftPass::find(body).expect("the plan is for a Fourier transform");
    let epilogue = &Epilogue::of(body, *hero).expect("the plan found it");
    let operands = &body[*hero].operands[..];
    let &[batch, outer, _, inner] = dims(&body[operands[0]].shape) else { unreachable!("a pass has four axes") };
    let space = [batch, outer, inner];

    // A block stays within the fewest axes that can hold it, so that its addresses take no division.
    let row = [inner, outer * inner].into_iter().find(|&row| row >= plan.lines).unwrap_or(count(&space));
    let grid = [count(&space) / row, row.div_ceil(plan.lines)];
    let workgroups = count(&grid).div_ceil(plan.turns);
    k.launch(workgroups, plan.threads, |workgroup, thread| {
        let part = if body[operands[0]].array().element_type() == ElementType::C128 { Type::F64 } else { Type::F32 };
        let slots = pass.is_staged().then(|| k.shared_vectors(part, 2, plan.lines * plan.strides[0]));
        let first = workgroup * plan.turns;
        k.repeat((Index::from(count(&grid)) - &first).clamp(0, plan.turns as i64), |turn| {
            let place = (&first + turn).within(count(&grid)).delinearize(&grid);
            let block = Block::new(&place[1], plan.lines, row, run_length(row, plan.lines));
            let (thread, row_start) = (&thread, &place[0] * row);
            Emitter { elemental, plan, pass, operands, epilogue, slots, thread, space, row_start, block }.transform();
        });
    });
}

impl<'k> Emitter<'_, 'k> {
    fn transform(&self) {
        let last = self.pass.radices.len() - 1;
        for stage in 0..last {
            self.inner_stage(stage);
        }
        if self.pass.output == FftOutput::HalfSpectrum {
            self.inner_stage(last);
            self.store_half_spectrum();
        } else {
            self.last_stage();
        }
    }

    /// A stage that leaves its results in shared memory.
    fn inner_stage(&self, stage: usize) {
        let (radices, span) = (&self.pass.radices, self.pass.span(stage));
        let others = [&radices[..stage], &[1], &radices[stage + 1..]].concat();
        let neighbours = if stage == 0 { self.plan.loads } else { Neighbours::Points };
        self.for_each(count(&others), neighbours, |line, butterfly| {
            let mut digits = butterfly.delinearize(&others);
            for (digit, mut z) in self.butterfly(stage, line, &digits).into_iter().enumerate() {
                if digit > 0 && span > 1 {
                    z = multiply(z, self.twiddle(stage, butterfly % span + (digit - 1) * span));
                }
                digits[stage] = digit.into();
                self.slots().store_vector(&self.slot(line, &digits), &[z.re, z.im]);
            }
        });
        self.elemental.k.barrier();
    }

    /// Neighbouring butterflies give neighbouring frequencies.
    fn last_stage(&self) {
        let stage = self.pass.radices.len() - 1;
        let butterflies = self.pass.length() / self.pass.radices[stage];
        self.for_each(butterflies, self.plan.stores, |line, butterfly| {
            let results = self.butterfly(stage, line, &self.digits_of(butterfly)).into_iter().enumerate();
            let results = Vec::from_iter(results.map(|(digit, z)| (butterfly + digit * butterflies, z)));
            let is_contiguous = butterflies == 1 && self.plan.stores == Neighbours::Points;
            self.store(line, results.chunks(if is_contiguous { results.len() } else { 1 }));
        });
    }

    /// Each frequency of the real signal comes from the packed signal's at the same place and at its mirror image.
    fn store_half_spectrum(&self) {
        let (length, stage) = (self.pass.length(), self.pass.radices.len() - 1);
        self.for_each(length + 1, self.plan.stores, |line, frequency| {
            let packed = |frequency: &Index| self.load_slot(line, &self.digits_of(&(frequency % length)));
            let (ahead, behind) = (packed(frequency), packed(&(Index::from(length) - frequency)));
            let behind = Complex { im: -behind.im, ..behind };
            let twice = ahead + behind + multiply(ahead - behind, self.twiddle(stage, frequency.clone()));
            let result = [(frequency.clone(), Complex { re: twice.re * 0.5, im: twice.im * 0.5 })];
            self.store(line, [&result[..]].into_iter());
        });
    }

    /// Deals out `tasks` tasks for each line. `body` gets the number of the line within the block, and of the task.
    fn for_each(&self, tasks: usize, neighbours: Neighbours, body: impl FnOnce(&Index, &Index)) {
        let (k, lines, threads) = (self.elemental.k, self.plan.lines, self.plan.threads.count);
        k.repeat((lines * tasks).div_ceil(threads), |step| {
            let number = step * threads + self.thread;
            k.when(k.below(&number, lines * tasks), || {
                let number = number.within(lines * tasks);
                match neighbours {
                    Neighbours::Points => body(&(&number / tasks), &(&number % tasks)),
                    Neighbours::Lines => body(&(&number % lines), &(&number / lines)),
                }
            });
        });
    }

    /// The results of the butterfly of `stage` that has these other digits.
    fn butterfly(&self, stage: usize, line: &Index, digits: &[Index]) -> Vec<Complex<'k>> {
        let point = |digit: usize| {
            let mut digits = digits.to_vec();
            digits[stage] = digit.into();
            if stage > 0 {
                return self.load_slot(line, &digits);
            }
            let (at, _) = self.point(line, Index::linearize(&digits, &self.pass.radices));
            self.oriented(as_complex(self.elemental.get(self.operands[0], &at)))
        };
        butterfly::transform(&Vec::from_iter((0..self.pass.radices[stage]).map(point)))
    }

    /// The digits of the slot in which `frequency` ends up.
    fn digits_of(&self, frequency: &Index) -> Vec<Index> {
        let reversed = Vec::from_iter(self.pass.radices.iter().rev().copied());
        frequency.delinearize(&reversed).into_iter().rev().collect()
    }

    fn slots(&self) -> Shared<'k> {
        self.slots.expect("a pass with several steps has shared memory")
    }

    fn slot(&self, line: &Index, digits: &[Index]) -> Index {
        let terms = std::iter::once(line).chain(digits).zip(&self.plan.strides);
        terms.fold(Index::from(0), |sum, (digit, &stride)| sum + digit * stride)
    }

    fn load_slot(&self, line: &Index, digits: &[Index]) -> Complex<'k> {
        let parts = self.slots().load_vector(&self.slot(line, digits));
        Complex { re: parts[0], im: parts[1] }
    }

    fn twiddle(&self, stage: usize, position: Index) -> Complex<'k> {
        as_complex(self.elemental.get(self.operands[1], &[position + self.pass.first_twiddle(stage)]))
    }

    /// An inverse transform is a forward one with the parts swapped, before and after.
    fn oriented(&self, z: Complex<'k>) -> Complex<'k> {
        if self.pass.is_inverse { Complex { re: z.im, im: z.re } } else { z }
    }

    /// The point at `position` in a line of the block, and whether that line is this workgroup's to store.
    fn point(&self, line: &Index, position: Index) -> (Point, Value<'k>) {
        let run = self.block.run(self.elemental.k, line, 1);
        let mut at = (&self.row_start + &run.positions[0]).delinearize(&self.space);
        at.insert(FftPass::AXIS, position);
        (at, run.counts)
    }

    /// Takes results, each with its frequency, through the epilogue. Those in a run may be stored as one vector.
    fn store<'r>(&self, line: &Index, runs: impl Iterator<Item = &'r [(Index, Complex<'k>)]>)
    where
        'k: 'r,
    {
        let elements = |(frequency, z): &(Index, Complex<'k>)| {
            let ((at, _), z) = (self.point(line, frequency.clone()), self.oriented(*z));
            let (re, im) = (Element::from_value(z.re), Element::from_value(z.im));
            if self.pass.output != FftOutput::Parts {
                return vec![(at, vec![Element::complex(re, im)])];
            }
            let part = |number: usize| [&at[..], &[number.into()]].concat();
            vec![(part(0), vec![re]), (part(1), vec![im])]
        };
        let (_, is_own) = self.point(line, 0.into());
        self.elemental.k.when(is_own, || {
            for run in runs {
                self.elemental.write_through(self.epilogue, run.iter().flat_map(elements));
            }
        });
    }
}

fn as_complex(z: Element<'_>) -> Complex<'_> {
    Complex { re: z.real().value(), im: z.imaginary().value() }
}
