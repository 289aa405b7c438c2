//! Fourier transforms of any length in n log n.
//!
//! A length with small factors takes one Stockham stage for each: twiddle, then multiply by a small DFT matrix. Any
//! other becomes a convolution of a power-of-two length (Bluestein). All roots of unity are computed here, in `f64`.

use std::f64::consts::FRAC_PI_2;

use xlava_hlo::{Dot, FftKind, PadDim, Value, other_dims};
use xlava_shape::{ArrayShape, Literal};

use super::conjugate;

/// A stage costs a pass over memory and this many products for each element, which about balance.
const RADIX: usize = 16;
/// Up to here, one stage for a prime factor is cheaper than Bluestein's three padded transforms.
const LARGEST_PRIME: usize = 127;

#[derive(Clone, Copy, PartialEq)]
enum Sense {
    Forward,
    /// Without the division by the length.
    Backward,
}

pub(super) fn expand<'b>(kind: FftKind, lengths: &[usize], x: Value<'b>) -> Value<'b> {
    let (last, length) = (x.rank() - 1, lengths[lengths.len() - 1]);
    let outer = |x, sense| (last + 1 - lengths.len()..last).fold(x, |x, dim| along(x, dim, sense));
    let count: usize = lengths.iter().product();
    match kind {
        FftKind::Fft => outer(along(x, last, Sense::Forward), Sense::Forward),
        FftKind::Ifft => divide(outer(along(x, last, Sense::Backward), Sense::Backward), count),
        FftKind::Rfft => {
            outer(along(x.complex(0), last, Sense::Forward).slice_in(last, 0..length / 2 + 1), Sense::Forward)
        }
        FftKind::Irfft => {
            let half = outer(x, Sense::Backward);
            let mirror = conjugate(half.slice_in(last, 1..length.div_ceil(2)).reverse([last]));
            along(x.builder().concatenate(&[half, mirror], last), last, Sense::Backward).real() / count
        }
    }
}

fn divide(x: Value<'_>, count: usize) -> Value<'_> {
    (x.real() / count).complex(x.imag() / count)
}

/// Transforms one dimension. It goes first, where the stages need no transposes between them.
fn along(x: Value<'_>, dim: usize, sense: Sense) -> Value<'_> {
    let (rank, length) = (x.rank(), x.dims()[dim]);
    let front = x.transpose([vec![dim], other_dims(rank, &[&[dim]])].concat());
    let result = columns(front.reshape([length, x.array().element_count() / length]), sense);
    result.reshape(front.dims()).transpose(Vec::from_iter((1..=dim).chain([0]).chain(dim + 1..rank)))
}

/// Transforms each column of a matrix.
fn columns(x: Value<'_>, sense: Sense) -> Value<'_> {
    let Some(radices) = factorise(x.dims()[0]) else { return bluestein(x, sense) };
    // Row k of `partial` is frequency k of the transforms so far, which have `done` points each.
    let (mut partial, mut done) = (x, 1);
    for radix in radices {
        let dims = [done, radix, x.array().element_count() / (done * radix)];
        partial = partial.reshape(dims);
        if done > 1 {
            partial = partial * roots(x, [done, radix], done * radix, sense, |k, j| k * j).broadcast(dims, [0, 1]);
        }
        let over_radix = Dot { lhs_contracting: vec![1], rhs_contracting: vec![1], ..super::matrix::exact_dot() };
        partial = roots(x, [radix, radix], radix, sense, |k, j| k * j).dot_general(partial, over_radix);
        done *= radix;
    }
    partial.reshape(x.dims())
}

fn factorise(mut length: usize) -> Option<Vec<usize>> {
    let mut radices = Vec::new();
    while length > 1 {
        let radix = (2..=RADIX).rev().chain(RADIX..=LARGEST_PRIME).find(|&radix| length.is_multiple_of(radix))?;
        radices.push(radix);
        length /= radix;
    }
    Some(radices)
}

/// Since 2jk = j² + k² - (k - j)², the transform is a convolution between two multiplications by a chirp.
fn bluestein(x: Value<'_>, sense: Sense) -> Value<'_> {
    let length = x.dims()[0];
    let padded = (2 * length - 1).next_power_of_two();
    let pad = |x, rows: usize| Value::pad(x, 0, [PadDim { high: rows as i64, ..PadDim::default() }, PadDim::default()]);
    let times = |x, column| x * Value::reshape(column, [Value::dims(x)[0]]).broadcast(Value::dims(x), [0]);

    let chirp = roots(x, [length, 1], 2 * length, sense, |j, _| j * j);
    let wrapped = [pad(chirp, padded + 1 - 2 * length), chirp.slice_in(0, 1..length).reverse([0])];
    let filter = divide(columns(conjugate(x.builder().concatenate(&wrapped, 0)), Sense::Forward), padded);
    let spectrum = columns(pad(times(x, chirp), padded - length), Sense::Forward);
    times(columns(times(spectrum, filter), Sense::Backward).slice_in(0, 0..length), chirp)
}

/// A constant matrix, of the type of `like`, of powers of the root of unity of this `order`.
fn roots(like: Value<'_>, dims: [usize; 2], order: usize, sense: Sense, power: fn(u128, u128) -> u128) -> Value<'_> {
    let (part, order) = (like.element_type().real_type(), order as u128);
    let format = part.float_format().expect("the parts of a complex number are floats");
    let root = |offset: usize| {
        let power = power((offset / dims[1]) as u128, (offset % dims[1]) as u128) % order;
        let quarters = 4 * if sense == Sense::Forward { order - power } else { power };
        // Whole quarter turns are taken out exactly, so that ±1 and ±i have no error at all.
        let (sin, cos) = (FRAC_PI_2 * (quarters % order) as f64 / order as f64).sin_cos();
        let (re, im) = [(cos, sin), (-sin, cos), (-cos, -sin), (sin, -cos)][(quarters / order % 4) as usize];
        u128::from(format.encode(im)) << part.bit_width() | u128::from(format.encode(re))
    };
    like.builder().constant(Literal::from_bits(ArrayShape::new(like.element_type(), dims), root))
}
