//! Complex arithmetic.

use std::ops;

use crate::{Bundle, Value};

/// A complex number, whose parts are both `F32` or both `F64`.
#[derive(Clone, Copy)]
pub struct Complex<'k> {
    /// The real part.
    pub re: Value<'k>,
    /// The imaginary part.
    pub im: Value<'k>,
}

impl<'k> Bundle<'k> for Complex<'k> {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        Self { re: replace(self.re), im: replace(self.im) }
    }
}

impl<'k> Complex<'k> {
    pub(super) fn new(re: Value<'k>, im: Value<'k>) -> Self {
        Self { re, im }
    }

    /// A real constant of the same type.
    pub(super) fn like(self, re: f64) -> Self {
        Self::new(self.re.like(re), self.re.like(0))
    }

    pub(super) fn each(self, function: impl Fn(Value<'k>) -> Value<'k>) -> Self {
        Self::new(function(self.re), function(self.im))
    }

    pub(super) fn equals(self, re: f64) -> Value<'k> {
        self.re.eq(re) & self.im.eq(0)
    }

    pub(super) fn is_infinite(self) -> Value<'k> {
        self.re.is_infinite() | self.im.is_infinite()
    }

    fn is_finite(self) -> Value<'k> {
        self.re.is_finite() & self.im.is_finite()
    }

    /// One of three constants: that for the even power of two which, as a factor, keeps the squares of the parts in
    /// range. `of` makes a constant from the power's exponent.
    pub(super) fn balance(self, of: impl Fn(i32) -> f64) -> Value<'k> {
        let (limit, down, up) = self.re.ty().pick((2f64.powi(30), -80, 90), (2f64.powi(400), -600, 700));
        let size = self.re.abs() + self.im.abs();
        let constant = |exponent| size.like(of(exponent));
        size.gt(limit).select(constant(down), size.lt(limit.recip()).select(constant(up), constant(0)))
    }

    /// This number times the factor of [`Complex::balance`], and the magnitude of that.
    pub(super) fn balanced(self) -> (Self, Value<'k>) {
        let z = self.each(|part| part * self.balance(|exponent| 2f64.powi(exponent)));
        (z, self.is_infinite().select(z.re.like(f64::INFINITY), z.re.mul_add(z.re, z.im * z.im).sqrt()))
    }

    /// `self * factor + addend`.
    #[must_use]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        let re = (-self.im).mul_add(factor.im, self.re.mul_add(factor.re, addend.re));
        Self::new(re, self.im.mul_add(factor.re, self.re.mul_add(factor.im, addend.im)))
    }

    /// The magnitude.
    pub fn abs(self) -> Value<'k> {
        self.balanced().1 * self.balance(|exponent| 2f64.powi(-exponent))
    }

    /// The number of magnitude one that points the same way, or zero.
    #[must_use]
    pub fn sign(self) -> Self {
        let (z, size) = self.balanced();
        size.eq(0).select(self, z.each(|part| part / size))
    }
}

impl ops::Add for Complex<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl ops::Sub for Complex<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl ops::Mul for Complex<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.re * other.im + self.im * other.re }
    }
}

/// Smith's division, with C's results for zero and infinity.
impl<'k> ops::Div for Complex<'k> {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        // Turning both by a right angle makes the divisor's real part the larger one.
        let turn = |z: Self| other.re.abs().lt(other.im.abs()).select(Self::new(z.im, -z.re), z);
        let (a, b) = (turn(self), turn(other));
        let ratio = b.im / b.re;
        let rotate = |a: Self| Self::new(a.im.mul_add(ratio, a.re), (-a.re).mul_add(ratio, a.im));
        let quotient = rotate(a).each(|part| part / b.im.mul_add(ratio, b.re));

        let infinite = |z: Self| z.each(|part| part * b.re.like(f64::INFINITY).copysign(b.re));
        let direction = rotate(a.each(|part| part.is_infinite().cast(part.ty()).copysign(part)));
        let is_lost = quotient.re.is_nan() & quotient.im.is_nan();
        let quotient = (is_lost & a.is_infinite() & b.is_finite()).select(infinite(direction), quotient);
        let quotient = (is_lost & a.is_finite() & b.is_infinite()).select(a.like(0.0), quotient);
        b.equals(0.0).select(infinite(a), quotient)
    }
}

impl ops::Neg for Complex<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        Self { re: -self.re, im: -self.im }
    }
}
