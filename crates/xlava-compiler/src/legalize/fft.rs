//! Cuts Fourier transforms of any length into [`FftPass`]es, in n log n.
//!
//! A line that is too long for one pass takes a Stockham step for each. A length with a large prime factor becomes a
//! convolution of a convenient length (Bluestein). A real signal of even length is transformed as a complex one of half
//! that. All that lies between the passes is plain HLO, which fuses into them. Roots of unity are computed here, in `f64`.

use xlava_hlo::{FftKind, Op, SliceDim, Value};
use xlava_shape::{ArrayShape, Literal};
use xlava_target::Target;

use super::arrange::{pad_along, position_type, regroup};
use crate::analysis::{FftOutput, FftPass, count, real_twiddle, root_of_unity};
use crate::schedule::fft::FftLimits;

/// A larger table of twiddles is stored as two factors, each about the square root of its size.
const LARGEST_TABLE: usize = 1 << 16;

#[derive(Clone, Copy)]
struct Transform {
    limits: FftLimits,
    /// An inverse does not divide by the length.
    is_inverse: bool,
}

pub(super) fn rewrite<'b>(
    target: &Target,
    kind: FftKind,
    lengths: &[usize],
    x: Value<'b>,
    result: &ArrayShape,
) -> Value<'b> {
    if result.is_empty() || x.array().is_empty() {
        return x.builder().full(result.element_type(), result.dims(), 0);
    }
    let limits = FftLimits::of(target, x.element_type().real_type());
    let transform = Transform { limits, is_inverse: matches!(kind, FftKind::Ifft | FftKind::Irfft) };
    let (last, length) = (x.rank() - 1, lengths[lengths.len() - 1]);
    let outer_axes = |x| (last + 1 - lengths.len()..last).fold(x, |x, axis| transform.along(x, axis));
    let normalise = |x| scale(x, 1.0 / count(lengths) as f64);
    match kind {
        FftKind::Fft => outer_axes(transform.along(x, last)),
        FftKind::Ifft => normalise(outer_axes(transform.along(x, last))),
        FftKind::Rfft => {
            let mut dims = x.dims();
            dims[last] = length / 2 + 1;
            outer_axes(regroup(transform.of_real(as_lines(x, last)), &dims))
        }
        FftKind::Irfft => {
            let spectrum = as_lines(outer_axes(x), last);
            normalise(regroup(transform.real_signal(spectrum, length), result.dims()))
        }
    }
}

/// `x` as `[batch, length, inner]`, where the length is that of `axis`.
fn as_lines(x: Value<'_>, axis: usize) -> Value<'_> {
    let dims = x.dims();
    regroup(x, &[count(&dims[..axis]), dims[axis], count(&dims[axis + 1..])])
}

fn dims_of(lines: Value<'_>) -> [usize; 3] {
    lines.dims().try_into().expect("lines have three axes")
}

impl Transform {
    fn along(self, x: Value<'_>, axis: usize) -> Value<'_> {
        regroup(self.of_lines(as_lines(x, axis), FftOutput::Complex), &x.dims())
    }

    /// The half spectra of real lines.
    fn of_real(self, x: Value<'_>) -> Value<'_> {
        let length = x.dims()[1];
        if !is_packed(length) {
            return self.of_lines(x.complex(0), FftOutput::Complex).slice_in(1, 0..length / 2 + 1);
        }
        let samples = |start| x.slice_in(1, SliceDim { start, limit: length, stride: 2 });
        self.of_lines(samples(0).complex(samples(1)), FftOutput::HalfSpectrum)
    }

    /// The real lines of `length` that have these half spectra.
    fn real_signal(self, spectrum: Value<'_>, length: usize) -> Value<'_> {
        let (b, half) = (spectrum.builder(), length / 2);
        if !is_packed(length) {
            let mirror = conjugate(spectrum.slice_in(1, 1..length.div_ceil(2)).reverse([1]));
            return self.of_lines(b.concatenate(&[spectrum, mirror], 1), FftOutput::Complex).real();
        }
        let ahead = spectrum.slice_in(1, 0..half);
        let behind = spectrum.slice_in(1, 1..half + 1).reverse([1]);
        // The first and the last frequency of a real signal are real, whatever the operand says.
        let is_first = b.iota(position_type(half), ahead.dims(), 1).eq(0);
        let [ahead, behind] = [ahead, behind].map(|z| z.real().complex((!is_first).select(z.imag(), 0)));
        self.of_lines(self.stored_if_unstaged(self.untangle(ahead, behind, half)), FftOutput::Parts)
    }

    /// Keeps `x` out of the next pass on a software driver, which would compile a copy of its code for each point.
    fn stored_if_unstaged(self, x: Value<'_>) -> Value<'_> {
        if self.limits.has_stages() { x } else { x.builder().op(Op::OptBarrier, &[x]) }
    }

    /// Goes between the spectrum of a real signal of twice `half` points, and that of its samples taken in pairs. It
    /// takes the one at each frequency and at its mirror image, and gives the other, doubled.
    fn untangle<'b>(self, ahead: Value<'b>, behind: Value<'b>, half: usize) -> Value<'b> {
        let twiddles = self.table(ahead, &[ahead.dims()[1]], |frequency| real_twiddle(frequency, half));
        let behind = conjugate(behind);
        ahead + behind + (ahead - behind) * twiddles.broadcast(ahead.dims(), [1])
    }

    /// Transforms `x[batch, length, inner]`. Only the order of the result's elements is defined if it has their parts.
    fn of_lines(self, x: Value<'_>, output: FftOutput) -> Value<'_> {
        let (b, [_, length, inner]) = (x.builder(), dims_of(x));
        if length == 1 {
            return x;
        }
        let passes = self.limits.passes(length, inner);
        match (output, passes) {
            (FftOutput::HalfSpectrum, passes)
                if !self.limits.has_stages() || passes.as_ref().is_none_or(|it| it.len() > 1) =>
            {
                let packed = self.of_lines(x, FftOutput::Complex);
                let wrapped = b.concatenate(&[packed, packed.slice_in(1, 0..1)], 1);
                self.stored_if_unstaged(scale(self.untangle(wrapped, wrapped.reverse([1]), length), 0.5))
            }
            (_, Some(passes)) => self.stockham(x, &passes, output),
            (FftOutput::Parts, None) => {
                let z = self.bluestein(x);
                b.concatenate(&[z.real(), z.imag()], 2)
            }
            (_, None) => self.bluestein(x),
        }
    }

    /// `passes` has the length of each.
    fn stockham<'b>(self, x: Value<'b>, passes: &[usize], output: FftOutput) -> Value<'b> {
        let [batch, length, inner] = dims_of(x);
        // The transforms so far have `done` points each, and the second axis of `partial` is their frequency.
        let (mut partial, mut done) = (x, 1);
        for &points in passes {
            let rest = length / (done * points);
            let output = if rest == 1 { output } else { FftOutput::Complex };
            let pass = FftPass { is_inverse: self.is_inverse, output, radices: self.limits.radices(points) };
            let mut operands = vec![self.twiddle(regroup(partial, &[batch, done, points, rest * inner]))];
            let twiddles = pass.twiddles();
            if !twiddles.is_empty() {
                operands.push(constant(x, &[twiddles.len()], |at| twiddles[at]));
            }
            let result = pass.apply(&operands);
            partial = result.transpose(Vec::from_iter([0, 2, 1].into_iter().chain(3..result.rank())));
            done *= points;
        }
        let points = partial.array().element_count() / (batch * inner);
        regroup(partial, &[batch, points, inner])
    }

    /// Multiplies `x[batch, frequency, point, inner]` by the root of unity to the power of frequency times point.
    fn twiddle(self, x: Value<'_>) -> Value<'_> {
        let dims = x.dims();
        let (done, points) = (dims[1], dims[2]);
        if done == 1 {
            return x;
        }
        let powers = |frequencies: usize, step: usize| {
            let root = |at: usize| root_of_unity(at % frequencies * step * (at / frequencies), done * points);
            if self.limits.has_stages() {
                self.table(x, &[frequencies, points], |at| root(at % points * frequencies + at / points))
            } else {
                // Neighbouring invocations then take neighbouring frequencies.
                self.table(x, &[points, frequencies], root).transpose([1, 0])
            }
        };
        if done * points <= LARGEST_TABLE {
            return x * powers(done, 1).broadcast(&dims, [1, 2]);
        }
        let fine = (1..=done.isqrt()).rfind(|&divisor| done.is_multiple_of(divisor)).unwrap_or(1);
        let split = [dims[0], done / fine, fine, points, dims[3]];
        let coarse = powers(done / fine, fine).broadcast(split, [1, 3]).reshape(&dims);
        x * coarse * powers(fine, 1).broadcast(split, [2, 3]).reshape(&dims)
    }

    /// Since 2jk = j² + k² - (k - j)², the transform is a convolution between two multiplications by a chirp.
    fn bluestein<'b>(self, x: Value<'b>) -> Value<'b> {
        let (b, length) = (x.builder(), x.dims()[1]);
        let enough = |odd_factor: usize| odd_factor * (2 * length - 1).div_ceil(odd_factor).next_power_of_two();
        let padded = enough(1).min(enough(3)).min(enough(5));
        let pad = |x: Value<'b>, more: usize| pad_along(x, 1, [0, more], b.scalar(x.element_type(), 0));
        let times = |x: Value<'b>, line: Value<'b>| x * line.reshape([x.dims()[1]]).broadcast(x.dims(), [1]);
        let forward = |x| Transform { is_inverse: false, ..self }.of_lines(x, FftOutput::Complex);
        let inverse = |x| Transform { is_inverse: true, ..self }.of_lines(x, FftOutput::Complex);

        let square = |at: usize| ((at as u128).pow(2) % (2 * length as u128)) as usize;
        let chirp = self.table(x, &[1, length, 1], |at| root_of_unity(square(at), 2 * length));
        let wrapped = [pad(chirp, padded + 1 - 2 * length), chirp.slice_in(1, 1..length).reverse([1])];
        let filter = scale(forward(conjugate(b.concatenate(&wrapped, 1))), 1.0 / padded as f64);
        let spectrum = forward(pad(times(x, chirp), padded - length));
        times(inverse(times(spectrum, filter)).slice_in(1, 0..length), chirp)
    }

    /// A constant with the roots of a forward transform, or with their conjugates if this is an inverse.
    fn table<'b>(self, like: Value<'b>, dims: &[usize], root: impl Fn(usize) -> (f64, f64)) -> Value<'b> {
        constant(like, dims, |at| {
            let (re, im) = root(at);
            (re, if self.is_inverse { -im } else { im })
        })
    }
}

/// Whether a real signal of this length is transformed as a complex one of half the length.
fn is_packed(length: usize) -> bool {
    length.is_multiple_of(2) && length > 2
}

/// A constant of the complex type of `like`, with the parts that `element` gives for each row-major position.
fn constant<'b>(like: Value<'b>, dims: &[usize], element: impl Fn(usize) -> (f64, f64)) -> Value<'b> {
    let part = like.element_type().real_type();
    let format = part.float_format().expect("the parts of a complex number are floats");
    let bits = |at: usize| {
        let (re, im) = element(at);
        u128::from(format.encode(im)) << part.bit_width() | u128::from(format.encode(re))
    };
    like.builder().constant(Literal::from_bits(ArrayShape::new(like.element_type(), dims), bits))
}

fn conjugate(z: Value<'_>) -> Value<'_> {
    z.real().complex(-z.imag())
}

fn scale(x: Value<'_>, factor: f64) -> Value<'_> {
    if x.element_type().is_complex() { (x.real() * factor).complex(x.imag() * factor) } else { x * factor }
}
