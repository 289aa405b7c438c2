//! Functions of a complex number. On a branch cut, the sign of the zero says which side is meant.

use std::f64::consts::LN_2;

use super::double::Double;
use super::exponential::{Exponential, sinh_cosh_times};
use super::logarithm::log_of_sum;
use super::trigonometry::sin_cos;
use super::{Complex, asinh, atan2, cbrt, exp, expm1};
use crate::Value;

/// The logarithm of `re + i im`. The squares are summed in double precision, since near the unit circle little is left.
fn log<'k>(re: Double<'k>, im: Value<'k>) -> Complex<'k> {
    let z = Complex::new(re.high, im);
    let factor = z.balance(|exponent| 2f64.powi(exponent));
    let (x, y) = (re.scaled(factor), im * factor);
    let size =
        log_of_sum(x * x + Double::product(y, y)).mul_add(0.5, z.balance(|exponent| f64::from(-exponent) * LN_2));
    Complex::new(z.is_infinite().select(im.like(f64::INFINITY), size), atan2(im, re.high))
}

#[allow(missing_docs, reason = "each is the real function of its name, continued to the plane")]
impl<'k> Complex<'k> {
    /// Reflects in the diagonal, which turns an odd hyperbolic function into the circular one and back.
    fn swap(self) -> Self {
        Self::new(self.im, self.re)
    }

    pub fn sqrt(self) -> Self {
        let (z, size) = self.balanced();
        let large = ((z.re.abs() + size) * 0.5).sqrt() * self.balance(|exponent| 2f64.powi(-exponent / 2));
        let small = large.eq(0).select(large, self.im.abs() / (large * 2));
        let root = self.re.lt(0).select(Self::new(small, large), Self::new(large, small));
        self.im.is_infinite().select(Self::new(self.im.abs(), self.im), Self::new(root.re, root.im.copysign(self.im)))
    }

    pub fn inverse_sqrt(self) -> Self {
        self.like(1.0) / self.sqrt()
    }

    pub fn cbrt(self) -> Self {
        let shrink = (self.re.abs() + self.im.abs()).gt(1).select(self.re.like(0.5), self.re.like(1));
        let size = cbrt(self.each(|part| part * (shrink * shrink * shrink)).abs()) / shrink;
        let (sin, cos) = sin_cos(atan2(self.im, self.re) / 3);
        Self::new(size * cos, sin.eq(0).select(sin, size * sin))
    }

    pub fn exp(self) -> Self {
        let (sin, cos) = sin_cos(self.im);
        let size = Exponential::of(self.re);
        Self::new(size.times(cos), size.times(sin))
    }

    pub fn expm1(self) -> Self {
        let (sin, cos) = sin_cos(self.im);
        let size = Exponential::of(self.re);
        let cos_less_one = cos.gt(0).select(-(sin * sin) / (cos + 1), cos - 1);
        let re = self.re.gt(1).select(size.times(cos) - 1, expm1(self.re).mul_add(cos, cos_less_one));
        Self::new(re, size.times(sin))
    }

    pub fn logistic(self) -> Self {
        let (x, (sin, cos), power) = (-self.re, sin_cos(-self.im), (-self).exp());
        // The plain sum cancels near the poles.
        let near_pole = expm1(x).mul_add(cos, sin * sin / (cos.like(1) - cos));
        self.like(1.0) / Self::new((x.abs().lt(1) & cos.lt(0)).select(near_pole, power.re + 1), power.im)
    }

    pub fn log(self) -> Self {
        log(Double { high: self.re, low: self.re.like(0) }, self.im)
    }

    pub fn log1p(self) -> Self {
        log(Double::sum(self.re, self.re.like(1)), self.im)
    }

    pub fn pow(self, exponent: Self) -> Self {
        let result = (self.equals(0.0) & exponent.re.gt(0)).select(self.like(0.0), (exponent * self.log()).exp());
        (exponent.equals(0.0) | self.equals(1.0)).select(self.like(1.0), result)
    }

    pub fn sinh(self) -> Self {
        let (sin, cos) = sin_cos(self.im);
        let [re, im] = sinh_cosh_times(self.re, [cos, sin]);
        Self::new(re, im)
    }

    pub fn cosh(self) -> Self {
        let (sin, cos) = sin_cos(self.im);
        let [im, re] = sinh_cosh_times(self.re, [sin, cos]);
        Self::new(re, im)
    }

    pub fn tanh(self) -> Self {
        let (x, (sin, cos)) = (self.re, sin_cos(self.im));
        let [sinh, cosh] = sinh_cosh_times(x, [x.like(1); 2]);
        let near = Self::new(sinh * cosh, sin * cos).each(|part| part / sinh.mul_add(sinh, cos * cos));
        x.abs().gt(20).select(Self::new(x.like(1).copysign(x), sin * cos * 4 * exp(x.abs() * -2)), near)
    }

    pub fn sin(self) -> Self {
        self.swap().sinh().swap()
    }

    pub fn cos(self) -> Self {
        Self::new(-self.im, self.re).cosh()
    }

    pub fn tan(self) -> Self {
        self.swap().tanh().swap()
    }

    /// √(1 - z) and √(1 + z), from which Kahan's formulas give the inverse functions without cancellation.
    fn roots(self) -> (Self, Self) {
        (Self::new(self.re.like(1) - self.re, -self.im).sqrt(), Self::new(self.re + 1, self.im).sqrt())
    }

    pub fn asin(self) -> Self {
        let (minus, plus) = self.roots();
        // Halving keeps the products of the largest roots finite, and asinh x is log 2x there.
        let is_huge = self.re.abs().gt(1e30) | self.im.abs().gt(1e30);
        let shrink = |x: Value<'k>| is_huge.select(x * 0.5, x);
        let minus = minus.each(shrink);
        let height = asinh(minus.re * plus.im - minus.im * plus.re);
        let height = is_huge.select(height + height.like(LN_2).copysign(height), height);
        // The roots of the least numbers have subnormal parts.
        let is_tiny = (self.re.abs() + self.im.abs()).lt(1e-30);
        is_tiny.select(self, Self::new(atan2(shrink(self.re), (minus * plus).re), height))
    }

    pub fn acos(self) -> Self {
        let (minus, plus) = self.roots();
        Self::new(atan2(minus.re, plus.re) * 2, -self.asin().im)
    }

    pub fn asinh(self) -> Self {
        self.swap().asin().swap()
    }

    pub fn acosh(self) -> Self {
        let angle = self.acos();
        Self::new(angle.im.abs(), angle.re.copysign(self.im))
    }

    pub fn atanh(self) -> Self {
        (self.log1p() - (-self).log1p()).each(|part| part * 0.5)
    }

    /// -i log ((x + iy) / √(x² + y²)), where `self` is y.
    pub fn atan2(self, x: Self) -> Self {
        let factor = Self::new(self.abs(), x.abs()).balance(|exponent| 2f64.powi(exponent));
        let [y, x] = [self, x].map(|z| z.each(|part| part * factor));
        let direction = ((x + Self::new(-y.im, y.re)) / (y * y + x * x).sqrt()).log();
        Self::new(direction.im, -direction.re)
    }
}
