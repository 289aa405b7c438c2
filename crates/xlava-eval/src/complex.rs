//! Complex arithmetic. The textbook formulas are rearranged wherever they would overflow or cancel.

use libm::{asinh, atan2, cbrt, cos, cosh, exp, expm1, hypot, log, log1p, sin, sinh, tan};
use num_complex::{Complex64, c64};
use xlava_hlo::{BinaryOp, UnaryOp};

const ONE: Complex64 = Complex64::ONE;

pub(crate) fn unary(op: UnaryOp, z: Complex64) -> Option<Complex64> {
    use UnaryOp::*;
    let (x, y) = (z.re, z.im);
    Some(match op {
        Abs => hypot(x, y).into(),
        // The inverse functions are Kahan's, which keep the sign of zero on their branch cuts.
        Acos | Acosh | Asin => {
            let (minus, plus) = (square_root(c64(1.0 - x, -y)), square_root(c64(1.0 + x, y)));
            let (angle, height) = (2.0 * atan2(minus.re, plus.re), asinh((minus.conj() * plus).im));
            match op {
                Acos => c64(angle, -height),
                Acosh => c64(height.abs(), angle.copysign(y)),
                _ => c64(atan2(x, (minus * plus).re), height),
            }
        }
        Asinh => swap(unary(Asin, swap(z))?),
        Atanh => (log_one_plus(z) - log_one_plus(-z)).scale(0.5),
        Cbrt => {
            let size = if hypot(x, y).is_finite() { cbrt(hypot(x, y)) } else { 2.0 * cbrt(hypot(x / 8.0, y / 8.0)) };
            c64(size * cos(atan2(y, x) / 3.0), times(size, sin(atan2(y, x) / 3.0)))
        }
        Cos => unary(Cosh, c64(-y, x))?,
        Cosh => c64(times(cosh(x), cos(y)), times(sinh(x), sin(y))),
        Exp => exponential(z),
        Expm1 => c64(expm1(x) * cos(y) - 2.0 * sin(y / 2.0).powi(2), exponential(z).im),
        Imag => y.into(),
        Log => logarithm(z),
        Log1p => log_one_plus(z),
        Logistic if x.abs() < 1.0 => {
            divide(ONE, c64(expm1(-x) * cos(y) + 2.0 * cos(y / 2.0).powi(2), exponential(-z).im))
        }
        Logistic => divide(ONE, ONE + exponential(-z)),
        Negate => -z,
        Real => x.into(),
        Rsqrt => divide(ONE, square_root(z)),
        Sign if z == Complex64::ZERO => z,
        Sign => z.unscale(hypot(x, y)),
        Sin => swap(unary(Sinh, swap(z))?),
        Sinh => c64(times(sinh(x), cos(y)), times(cosh(x), sin(y))),
        Sqrt => square_root(z),
        Tan => swap(unary(Tanh, swap(z))?),
        Tanh if x.abs() > 20.0 => c64(x.signum(), 4.0 * sin(y) * cos(y) * exp(-2.0 * x.abs())),
        Tanh => {
            let (s, t) = (sinh(x), tan(y));
            c64((1.0 + t * t) * s * cosh(x), t).unscale(1.0 + (1.0 + t * t) * s * s)
        }
        _ => return None,
    })
}

pub(crate) fn binary(op: BinaryOp, a: Complex64, b: Complex64) -> Option<Complex64> {
    Some(match op {
        BinaryOp::Add => a + b,
        BinaryOp::Atan2 => {
            let direction = logarithm(divide(b + Complex64::I * a, square_root(a * a + b * b)));
            c64(direction.im, -direction.re)
        }
        BinaryOp::Divide => divide(a, b),
        BinaryOp::Multiply => a * b,
        BinaryOp::Power if b == Complex64::ZERO || a == ONE => ONE,
        BinaryOp::Power if a == Complex64::ZERO && b.re > 0.0 => Complex64::ZERO,
        BinaryOp::Power => exponential(b * logarithm(a)),
        BinaryOp::Subtract => a - b,
        _ => return None,
    })
}

fn swap(z: Complex64) -> Complex64 {
    c64(z.im, z.re)
}

/// A product in which an exact zero beats an overflow.
fn times(large: f64, factor: f64) -> f64 {
    if factor == 0.0 && large.is_infinite() { large.signum() * factor } else { large * factor }
}

/// Smith's division, with C's results for zero and infinity.
fn divide(a: Complex64, b: Complex64) -> Complex64 {
    if b == Complex64::ZERO {
        a.scale(f64::INFINITY.copysign(b.re))
    } else if a.is_finite() && (b.re.is_infinite() || b.im.is_infinite()) {
        Complex64::ZERO
    } else if b.re.abs() < b.im.abs() {
        let ratio = b.re / b.im;
        c64(a.re * ratio + a.im, a.im * ratio - a.re).unscale(b.re * ratio + b.im)
    } else {
        let ratio = b.im / b.re;
        c64(a.re + a.im * ratio, a.im - a.re * ratio).unscale(b.re + b.im * ratio)
    }
}

fn exponential(z: Complex64) -> Complex64 {
    c64(exp(z.re) * cos(z.im), times(exp(z.re), sin(z.im)))
}

fn logarithm(z: Complex64) -> Complex64 {
    c64(log(hypot(z.re, z.im)), atan2(z.im, z.re))
}

fn log_one_plus(z: Complex64) -> Complex64 {
    let far = logarithm(c64(1.0 + z.re, z.im));
    if z.norm_sqr() < 0.25 { c64(log1p(2.0 * z.re + z.norm_sqr()) / 2.0, far.im) } else { far }
}

fn square_root(z: Complex64) -> Complex64 {
    if z.im.is_infinite() {
        return c64(f64::INFINITY, z.im);
    }
    let large = (z.re.abs() / 2.0 + hypot(z.re / 2.0, z.im / 2.0)).sqrt();
    let small = if large == 0.0 { 0.0 } else { z.im.abs() / (2.0 * large) };
    if z.re < 0.0 { c64(small, large.copysign(z.im)) } else { c64(large, small.copysign(z.im)) }
}
