//! Short Fourier transforms, written out in registers.

use xlava_kernel::math::Complex;

use crate::analysis::{prime_factors, root_of_unity};

/// The forward transform of `x`, by Cooley and Tukey's splitting.
pub(super) fn transform<'k>(x: &[Complex<'k>]) -> Vec<Complex<'k>> {
    let length = x.len();
    let radix = if length.is_multiple_of(4) && length > 4 { 4 } else { prime_factors(length)[0] };
    if radix == length {
        return of_prime_length(x);
    }
    let every = |first: usize| Vec::from_iter(x[first..].iter().step_by(radix).copied());
    let parts = Vec::from_iter((0..radix).map(|first| transform(&every(first))));
    let (mut result, span) = (x.to_vec(), length / radix);
    for frequency in 0..span {
        let turned = parts.iter().enumerate().map(|(part, it)| rotate(it[frequency], part * frequency, length));
        for (place, z) in transform(&Vec::from_iter(turned)).into_iter().enumerate() {
            result[place * span + frequency] = z;
        }
    }
    result
}

/// Points and frequencies pair up with their mirror images, which takes a quarter of the products.
fn of_prime_length<'k>(x: &[Complex<'k>]) -> Vec<Complex<'k>> {
    if let &[a, b] = x {
        return vec![a + b, a - b];
    }
    let (length, pairs) = (x.len(), 1..=x.len() / 2);
    let mut result = x.to_vec();
    result[0] = pairs.clone().fold(x[0], |sum, point| sum + (x[point] + x[length - point]));
    for frequency in pairs.clone() {
        let (mut even, mut odd) = (x[0], None);
        for point in pairs.clone() {
            let (cos, sin) = root_of_unity(point * frequency, length);
            even = scale_and_add(x[point] + x[length - point], cos, Some(even));
            odd = Some(scale_and_add(x[point] - x[length - point], sin, odd));
        }
        let odd = times_i(odd.expect("an odd prime has a pair of points"));
        result[frequency] = even + odd;
        result[length - frequency] = even - odd;
    }
    result
}

fn scale_and_add<'k>(z: Complex<'k>, factor: f64, addend: Option<Complex<'k>>) -> Complex<'k> {
    match addend {
        Some(addend) => Complex { re: z.re.mul_add(factor, addend.re), im: z.im.mul_add(factor, addend.im) },
        None => Complex { re: z.re * factor, im: z.im * factor },
    }
}

fn times_i(z: Complex<'_>) -> Complex<'_> {
    Complex { re: -z.im, im: z.re }
}

/// `z` times a constant root of unity. Quarter turns take no arithmetic.
fn rotate(z: Complex<'_>, power: usize, order: usize) -> Complex<'_> {
    if (4 * power).is_multiple_of(order) {
        return [z, -times_i(z), -z, times_i(z)][4 * power / order % 4];
    }
    let (re, im) = root_of_unity(power, order);
    multiply(z, Complex { re: z.re.like(re), im: z.re.like(im) })
}

/// The product, with multiply-adds.
pub(super) fn multiply<'k>(a: Complex<'k>, b: Complex<'k>) -> Complex<'k> {
    Complex { re: a.re.mul_add(b.re, -(a.im * b.im)), im: a.re.mul_add(b.im, a.im * b.re) }
}
