//! Compensated summation, which keeps the rounding error of a float sum from growing with its length.

use xlava_kernel::{Bundle, Element, Value};

use super::elemental::Parts;

/// The most terms that are added one after another with no compensation.
pub(super) const PLAIN_CHAIN: usize = 32;

/// The accumulators of several results, which take their terms a block at a time.
#[derive(Clone)]
pub(super) struct Sums<'k> {
    totals: Vec<Parts<'k>>,
    /// What rounding has lost of each value of `totals`. Empty if they are not compensated.
    errors: Vec<Value<'k>>,
}

impl<'k> Sums<'k> {
    /// Only sums of floats can be compensated.
    pub(super) fn new(totals: Vec<Parts<'k>>, is_compensated: bool) -> Self {
        let errors = if is_compensated { nothing(&totals).values() } else { Vec::new() };
        Sums { totals, errors }
    }

    pub(super) fn is_compensated(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Takes in a block of terms, which `add` adds to the accumulators that it is given.
    pub(super) fn add_block(self, add: impl FnOnce(Vec<Parts<'k>>) -> Vec<Parts<'k>>) -> Self {
        if !self.is_compensated() {
            return Sums { totals: add(self.totals), ..self };
        }
        let blocks = add(nothing(&self.totals)).values();
        let (mut totals, mut errors) = (self.totals.values(), self.errors);
        for ((total, error), block) in totals.iter_mut().zip(&mut errors).zip(blocks) {
            // Dekker's fast two-sum. Where the block outweighs the total, it misses only one rounding of the block.
            let sum = *total + block;
            *error = *error + (block - (sum - *total));
            *total = sum;
        }
        Sums { totals: self.totals.with_values(totals), errors }
    }

    pub(super) fn totals(self) -> Vec<Parts<'k>> {
        if !self.is_compensated() {
            return self.totals;
        }
        let corrected = self.totals.values().into_iter().zip(self.errors).map(|(total, error)| total + finite(error));
        self.totals.with_values(corrected)
    }
}

impl<'k> Bundle<'k> for Sums<'k> {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        Sums { totals: self.totals.map_values(replace), errors: self.errors.map_values(replace) }
    }
}

/// Floats like these that change nothing when added, not even a zero's sign.
pub(super) fn nothing<'k, T: Bundle<'k>>(like: &T) -> T {
    like.map_values(&mut |value| value.like(-0.0))
}

/// A sum that is not finite has NaN for its error, which must not spread to it.
fn finite(error: Value<'_>) -> Value<'_> {
    error.is_finite().select(error, nothing(&error))
}

/// `total + term` in the type of `total`, and exactly what that rounding loses, in the type of `term`: Knuth's two-sum.
pub(super) fn two_sum<'k>(total: Element<'k>, term: Element<'k>) -> (Element<'k>, Element<'k>) {
    let before = total.convert(term.ty());
    let sum = (before + term).convert(total.ty());
    let after = sum.convert(term.ty());
    let added = after - before;
    let error = (before - (after - added)) + (term - added);
    (sum, error.map_values(&mut finite))
}
