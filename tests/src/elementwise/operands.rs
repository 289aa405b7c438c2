//! Operands that reach the corners of a type.

use std::f64::consts::{FRAC_PI_2, PI};

use fastrand::Rng;
use xlava_shape::{ArrayShape, ElementType, FloatFormat, Literal};

/// Odd, so that results share words with their neighbours.
const LENGTH: usize = 2047;

/// Three arrays. The first two start with every pair of corner cases, and the rest is random.
pub(super) fn of(ty: ElementType) -> [Literal; 3] {
    let (mut rng, corners) = (Rng::with_seed(0), corners(ty));
    let count = corners.len();
    [1, count, 3].map(|period| {
        Literal::from_bits(ArrayShape::new(ty, [LENGTH]), |at| match at < count * count {
            true => corners[at / period % count],
            false if period == 1 && ty.bit_width() <= 8 => at as u128 & ty.bit_mask(),
            false => random(ty, &mut rng),
        })
    })
}

/// Complex numbers with each exponent in turn, since their functions scale them by size.
pub(super) fn of_every_magnitude(ty: ElementType) -> [Literal; 3] {
    let (mut rng, format) = (Rng::with_seed(0), ty.real_type().float_format().expect("a complex type"));
    let exponents = (1 << format.exponent_bits) - 3;
    let array = Literal::from_bits(ArrayShape::new(ty, [LENGTH]), |at| {
        let size = (at as u64 % exponents + 1) << format.mantissa_bits;
        let mut part = || u128::from(size | rng.u64(..1 << format.mantissa_bits) | rng.u64(..) & format.sign_mask());
        // Small numbers beside half a turn are near the poles of `logistic`.
        let im = if at % 8 == 7 { format.encode(PI).into() } else { part() };
        part() | im << ty.real_type().bit_width()
    });
    [(); 3].map(|()| array.clone())
}

fn corners(ty: ElementType) -> Vec<u128> {
    let Some(format) = ty.real_type().float_format() else {
        let (min, max) = ty.integer_range().expect("what is not a float is an integer");
        let width = i128::from(ty.bit_width());
        let numbers = [0, 1, 2, 3, 7, 31, 32, width - 1, width, min, min + 1, max, max - 1, 1 << 31, 1 << 32];
        return numbers.iter().flat_map(|&n| [n, -n]).map(|n| n as u128 & ty.bit_mask()).collect();
    };
    let encode = |x: f64| u128::from(format.encode(x));
    if ty.is_complex() {
        let parts = [0.0, -0.0, 1.0, -2.0, f64::INFINITY, f64::NAN].map(encode);
        return parts.iter().flat_map(|re| parts.map(|im| re | im << ty.real_type().bit_width())).collect();
    }
    let ends = [1, 1 << format.mantissa_bits, format.max_finite_bits()].map(|bits| format.decode(bits));
    let numbers = [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, FRAC_PI_2, PI, 89.0, 710.0, 2f64.powi(31), 2f64.powi(63)];
    numbers.iter().chain(&ends).chain(&[f64::INFINITY, f64::NAN]).flat_map(|&x| [x, -x]).map(encode).collect()
}

fn random(ty: ElementType, rng: &mut Rng) -> u128 {
    match ty.real_type().float_format() {
        Some(format) if ty.is_complex() => {
            let mut part = || u128::from(format.encode((rng.f64() - 0.5) * 2f64.powi(rng.i32(-8..5))));
            part() | part() << ty.real_type().bit_width()
        }
        Some(format) => random_float(format, rng).into(),
        None => {
            let number = i128::from(near_a_tie(rng.u64(..), rng) as i64 >> rng.u32(..64));
            (if ty.bit_width() < 64 && rng.bool() { rng.i128(..) } else { number }) as u128 & ty.bit_mask()
        }
    }
}

fn random_float(format: FloatFormat, rng: &mut Rng) -> u64 {
    let bits = match rng.u8(..3) {
        0 => rng.u64(..) & (format.sign_mask() | format.magnitude_mask()),
        1 => format.encode((rng.f64() - 0.5) * 2f64.powi(rng.i32(-24..24))),
        _ => format.encode((rng.f64() - 0.5) * 8.0),
    };
    let bits = near_a_tie(bits, rng);
    // How the payloads of NaNs are ordered is left open.
    if format.decode(bits).is_nan() {
        format.encode(f64::NAN)
    } else {
        bits & (format.sign_mask() | format.magnitude_mask())
    }
}

/// Sometimes clears the low bits and steps by one, which is where rounding twice goes wrong.
fn near_a_tie(bits: u64, rng: &mut Rng) -> u64 {
    if rng.bool() {
        bits
    } else {
        (bits & u64::MAX << rng.u32(..bits.max(2).ilog2())).wrapping_add_signed(rng.i64(-1..=1))
    }
}

/// With zeros for the numbers that are subnormal in the type that they are computed in, or NaN if it has no zero.
pub(super) fn flushed(array: &Literal) -> Literal {
    let ty = array.element_type();
    let Some(format) = ty.float_format() else { return array.clone() };
    Literal::from_bits(array.shape().clone(), |at| match array.to_f64(at).abs() < least_normal(ty) {
        true if !format.signed => format.encode(0.0).into(),
        true => array.bits(at) & u128::from(format.sign_mask()),
        false => array.bits(at),
    })
}

pub(super) fn least_normal(ty: ElementType) -> f64 {
    if ty.real_type() == ElementType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() }
}
