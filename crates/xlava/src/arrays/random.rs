//! Made-up arrays.

use xlava_shape::{ArrayShape, Literal};

/// An array of floats from -1 to 1, or of integers from 0 to 7. Within one build, the same seed gives the
/// same array.
pub fn random(shape: &ArrayShape, seed: u64) -> Literal {
    let mut rng = fastrand::Rng::with_seed(seed);
    let element_type = shape.element_type();
    let (format, part_bits) = (element_type.real_type().float_format(), element_type.real_type().bit_width());
    let mut part = || match format {
        Some(format) => u128::from(format.encode(2.0 * rng.f64() - 1.0)),
        None => rng.u128(..8),
    };
    Literal::from_bits(shape.clone(), |_| if element_type.is_complex() { part() << part_bits | part() } else { part() })
}
