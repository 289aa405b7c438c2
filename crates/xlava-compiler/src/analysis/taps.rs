//! Which taps of a sliding window meet elements, rather than the holes of a dilated input.
//!
//! This is the polyphase form of a transposed convolution. At each position only every few taps meet an element, and
//! the *phase* of the position decides which is the first of them.

use xlava_hlo::WindowDim;
use xlava_kernel::Index;

use super::Read;

/// Finding the first tap multiplies two numbers below the dilation, and the product must fit an index.
const LARGEST_DILATION: usize = 1 << 30;

/// The taps to visit along one axis of a window.
#[derive(Clone, Copy)]
pub(crate) struct Taps {
    window: WindowDim,
    /// One tap in this many is visited.
    step: usize,
}

pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// The number below `modulus` whose product with `x` leaves one, by Euclid's extended algorithm.
fn modular_inverse(x: usize, modulus: usize) -> usize {
    let (mut remainders, mut factors) = ([modulus as i64, (x % modulus) as i64], [0, 1]);
    while remainders[1] != 0 {
        let quotient = remainders[0] / remainders[1];
        remainders = [remainders[1], remainders[0] - quotient * remainders[1]];
        factors = [factors[1], factors[0] - quotient * factors[1]];
    }
    factors[0].rem_euclid(modulus as i64) as usize
}

impl Taps {
    /// Those that may meet an element.
    pub(crate) fn of(window: &WindowDim) -> Taps {
        let step = window.base_dilation / gcd(window.base_dilation, window.window_dilation);
        let skips = window.size > 1 && window.base_dilation <= LARGEST_DILATION;
        Taps { window: *window, step: if skips { step } else { 1 } }
    }

    /// The same for a convolution with this many `positions`. Each phase is a matrix product of its own, so all taps are
    /// visited unless the phases have equally many positions.
    pub(crate) fn of_convolution(window: &WindowDim, positions: usize) -> Taps {
        let taps = Taps::of(window);
        if positions.is_multiple_of(taps.phases(positions)) { taps } else { Taps { step: 1, ..taps } }
    }

    /// How many are visited at each position.
    pub(crate) fn count(&self) -> usize {
        self.window.size.div_ceil(self.step)
    }

    /// After how many of these `positions` the same taps are visited again.
    pub(crate) fn phases(&self, positions: usize) -> usize {
        let WindowDim { base_dilation, stride, .. } = self.window;
        let period = if self.step == 1 { 1 } else { base_dilation / gcd(base_dilation, stride) };
        period.min(positions.max(1))
    }

    /// The tap that is visited in this `turn` at `position`. The last may lie past the window, and `read` then fails.
    fn tap(&self, read: &mut Read, position: &Index, turn: &Index) -> Index {
        if self.step == 1 {
            return turn.clone();
        }
        let WindowDim { size, stride, padding_low, base_dilation, window_dilation, .. } = self.window;
        // Solves `position * stride + tap * window_dilation = padding_low`, modulo the dilation of the input.
        let common = base_dilation / self.step;
        let distance = (Index::from(padding_low) - position * stride) / common % self.step;
        let first = distance * modular_inverse(window_dilation / common, self.step) % self.step;
        let tap = first + turn * self.step;
        read.conditions.push((tap.clone(), size));
        tap
    }

    /// The index of the element that is visited, along an axis of `extent` elements.
    pub(super) fn element(&self, read: &mut Read, position: &Index, turn: &Index, extent: usize) -> Index {
        let WindowDim { stride, padding_low, base_dilation, window_dilation, .. } = self.window;
        let dilated = position * stride + self.tap(read, position, turn) * window_dilation - padding_low;
        if self.step == base_dilation {
            read.padded(dilated / base_dilation, 1, extent)
        } else {
            read.padded(dilated, base_dilation, extent)
        }
    }

    /// The index of its weight in a convolution's kernel.
    pub(super) fn weight(&self, read: &mut Read, phase: &Index, turn: &Index) -> Index {
        let tap = self.tap(read, phase, turn).within(self.window.size);
        if self.window.reversed { Index::from(self.window.size - 1) - tap } else { tap }
    }
}

#[cfg(test)]
mod tests {
    use xlava_hlo::InstructionId;

    use super::*;

    /// The pairs of an element and a weight that are visited at `position`.
    fn visited(taps: Taps, position: usize, extent: usize) -> Vec<(i64, i64)> {
        let (at, phase) = (Index::variable(0, 0, 99), Index::variable(0, 0, 99) % taps.phases(100));
        let mut read = Read::new(InstructionId::new(0), Vec::new());
        let turn = Index::variable(1, 0, taps.count() as i64 - 1);
        let (element, weight) = (taps.element(&mut read, &at, &turn, extent), taps.weight(&mut read, &phase, &turn));
        let mut pairs = Vec::new();
        for turn in 0..taps.count() {
            let value = |index: &Index| index.evaluate(&|id| [position, turn][id as usize] as i64);
            if read.conditions.iter().all(|(index, extent)| (0..*extent as i64).contains(&value(index))) {
                pairs.push((value(&element), value(&weight)));
            }
        }
        pairs
    }

    #[test]
    fn exactly_the_taps_that_meet_an_element_count() {
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..1000 {
            let [size, stride, base_dilation, window_dilation, extent] = [(); 5].map(|()| rng.usize(1..10));
            let (padding_low, reversed, position) = (rng.i64(-5..20), rng.bool(), rng.usize(..12));
            let window =
                WindowDim { padding_low, base_dilation, window_dilation, reversed, ..WindowDim::new(size, stride) };
            let mut expected = Vec::new();
            for tap in 0..size {
                let place = (position * stride + tap * window_dilation) as i64 - padding_low;
                let element = (0..extent as i64).find(|element| element * base_dilation as i64 == place);
                expected.extend(element.zip(Some(if reversed { size - 1 - tap } else { tap } as i64)));
            }
            assert_eq!(visited(Taps::of(&window), position, extent), expected, "{window:?} at {position}");
        }
    }
}
