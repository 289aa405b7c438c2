//! Whether two arrays agree, and where they differ most.

use xlava_shape::{ArrayShape, Literal};

use crate::index::Grid;
use crate::scalar::Scalar;

/// How far a float or a complex number may be from the expected one: `absolute + relative * |expected|`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    /// The part that grows with the expected magnitude.
    pub relative: f64,
    /// The part that does not.
    pub absolute: f64,
}

impl Tolerance {
    /// Only equal values.
    pub const EXACT: Self = Self { relative: 0.0, absolute: 0.0 };

    /// Room for the rounding errors of a well-conditioned program whose result is `expected`.
    ///
    /// The relative part is 1e-10 for `f64`, 1e-4 for `f32` and four units in the last place for narrower types. The
    /// absolute part is that of a typical element, since a sum that cancels keeps the errors of its terms.
    pub fn usual_for(expected: &Literal) -> Self {
        let relative = match expected.element_type().real_type().float_format().map(|format| format.mantissa_bits) {
            None => return Self::EXACT,
            Some(52) => 1e-10,
            Some(23) => 1e-4,
            Some(bits) => (4.0 / f64::from(1 << bits)).min(0.25),
        };
        let magnitudes =
            (0..expected.shape().element_count()).map(|offset| Scalar::at(expected, offset).complex().norm());
        let mut magnitudes: Vec<_> = magnitudes.filter(|magnitude| magnitude.is_normal()).collect();
        magnitudes.sort_unstable_by(f64::total_cmp);
        let median = magnitudes.get(magnitudes.len() / 2).copied().unwrap_or(0.0);
        Self { relative, absolute: relative * median.max(0.01) }
    }

    /// `None` if the values agree, or else the size of the error against what is allowed.
    fn excess(self, actual: Scalar, expected: Scalar) -> Option<f64> {
        if let (Scalar::Integer(actual), Scalar::Integer(expected)) = (actual, expected) {
            return (actual != expected).then(|| actual.abs_diff(expected) as f64);
        }
        let (actual, expected) = (actual.complex(), expected.complex());
        let (error, allowed) = ((actual - expected).norm(), self.absolute + self.relative * expected.norm());
        if actual == expected || (actual.is_nan() && expected.is_nan()) || (expected.is_finite() && error <= allowed) {
            return None;
        }
        Some(if error.is_finite() { error / allowed.max(f64::MIN_POSITIVE.sqrt()) } else { f64::INFINITY })
    }
}

/// How two arrays differ.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages describe the fields")]
pub enum Mismatch {
    /// In their element types or dimensions.
    #[error("the shape is {actual}, expected {expected}")]
    #[non_exhaustive]
    Shape { actual: ArrayShape, expected: ArrayShape },
    /// In `wrong` of their elements, of which that at `index` is furthest outside the tolerance.
    #[error("{wrong} of {total} elements differ; the worst, at {index:?}, is {actual}, expected {expected}")]
    #[non_exhaustive]
    Elements { wrong: usize, total: usize, index: Vec<usize>, actual: String, expected: String },
}

/// Checks `actual` against `expected`. Integers must be equal, any NaN matches any NaN, and the two zeros match.
pub fn compare(actual: &Literal, expected: &Literal, tolerance: Tolerance) -> Result<(), Mismatch> {
    if actual.shape() != expected.shape() {
        return Err(Mismatch::Shape { actual: actual.shape().clone(), expected: expected.shape().clone() });
    }
    let (total, mut wrong) = (expected.shape().element_count(), 0);
    let excess = |offset| Some((offset, tolerance.excess(Scalar::at(actual, offset), Scalar::at(expected, offset))?));
    let worst = (0..total).rev().filter_map(excess).inspect(|_| wrong += 1).max_by(|a, b| a.1.total_cmp(&b.1));
    let Some((offset, _)) = worst else { return Ok(()) };
    let grid = Grid::of(expected.shape());
    let index = (0..grid.dims.len()).map(|dim| grid.coordinate(offset, dim)).collect();
    Err(Mismatch::Elements { wrong, total, index, actual: show(actual, offset), expected: show(expected, offset) })
}

fn show(array: &Literal, offset: usize) -> String {
    let is_double = array.element_type().real_type().bit_width() == 64;
    let real = |x: f64| if is_double { format!("{x:?}") } else { format!("{:?}", x as f32) };
    match Scalar::at(array, offset) {
        Scalar::Integer(x) => x.to_string(),
        Scalar::Real(x) => real(x),
        Scalar::Complex(z) => format!("({}, {})", real(z.re), real(z.im)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(actual: &[f32], expected: &[f32]) -> Result<(), String> {
        let [actual, expected] = [actual, expected].map(|values| Literal::from_slice([values.len()], values).unwrap());
        compare(&actual, &expected, Tolerance::usual_for(&expected)).map_err(|mismatch| mismatch.to_string())
    }

    #[test]
    fn rounding_errors_and_equal_special_values_agree() {
        let inf = f32::INFINITY;
        assert_eq!(verdict(&[1.00001, 1e-6, -f32::NAN, inf, -0.0], &[1.0, 0.0, f32::NAN, inf, 0.0]), Ok(()));
    }

    #[test]
    fn nothing_is_near_infinity_or_nan() {
        for (actual, expected) in [(f32::MAX, f32::INFINITY), (f32::NAN, 1.0), (1.0, f32::NAN), (f32::INFINITY, 1.0)] {
            assert!(verdict(&[actual], &[expected]).is_err(), "{actual} passed for {expected}");
        }
    }

    #[test]
    fn the_worst_element_is_described_and_an_outlier_hides_nothing() {
        let message = verdict(&[1.1, 2.0, 4.5, 1e30], &[1.0, 2.0, 3.0, 1e30]).unwrap_err();
        assert_eq!(message, "2 of 4 elements differ; the worst, at [2], is 4.5, expected 3.0");
        assert_eq!(verdict(&[1.0], &[1.0, 2.0]).unwrap_err(), "the shape is f32[1], expected f32[2]");
    }

    #[test]
    fn integers_are_compared_exactly() {
        let loose = Tolerance { relative: 1.0, absolute: 1.0 };
        assert!(compare(&Literal::scalar(u64::MAX - 1), &Literal::scalar(u64::MAX), loose).is_err());
    }
}
