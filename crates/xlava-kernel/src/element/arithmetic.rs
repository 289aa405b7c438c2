//! Arithmetic on any type of element. For `pred`, a sum is "or" and a product is "and".

use std::ops;

use xlava_shape::{ElementType, NonFinite};

use super::integer;
use crate::math::{self, Complex};
use crate::{Element, Value};

impl<'k> Element<'k> {
    /// Applies the function that suits the type, and wraps or rounds its result.
    #[must_use]
    pub fn map(
        self,
        real: impl FnOnce(Value<'k>) -> Value<'k>,
        complex: impl FnOnce(Complex<'k>) -> Complex<'k>,
    ) -> Self {
        self.zip(self, |x, _| real(x), |z, _| complex(z))
    }

    /// Like [`Element::map`], for a function of two elements of one type.
    #[must_use]
    pub fn zip(
        self,
        other: Self,
        real: impl FnOnce(Value<'k>, Value<'k>) -> Value<'k>,
        complex: impl FnOnce(Complex<'k>, Complex<'k>) -> Complex<'k>,
    ) -> Self {
        assert_eq!(self.ty, other.ty, "operands have one type");
        match self.as_complex().zip(other.as_complex()) {
            Some((a, b)) => self.with_complex(complex(a, b)),
            None => Self::rounded(self.ty, real(self.value(), other.value())),
        }
    }

    /// Like [`Element::map`], for a function that needs no rounding in any IEEE format.
    fn map_exact(self, real: fn(Value<'k>) -> Value<'k>, complex: fn(Complex<'k>) -> Complex<'k>) -> Self {
        let is_ieee = self.ty.float_format().is_some_and(|format| format.non_finite == NonFinite::Ieee);
        if is_ieee { self.with(real(self.value())) } else { self.map(real, complex) }
    }

    /// `self * factor + addend`, which may be rounded once or twice.
    #[must_use]
    pub fn mul_add(self, factor: Self, addend: Self) -> Self {
        match (self.as_complex().zip(factor.as_complex()), addend.as_complex()) {
            (Some((a, b)), Some(c)) => self.with_complex(a.mul_add(b, c)),
            _ if self.ty.is_float() => Self::rounded(self.ty, self.value().mul_add(factor.value(), addend.value())),
            _ => self * factor + addend,
        }
    }

    /// The magnitude, which is real. That of the least integer wraps to itself.
    #[must_use]
    pub fn abs(self) -> Self {
        match self.as_complex() {
            Some(z) => Self::from_value(z.abs()),
            None if self.ty.is_float() => self.map_exact(Value::abs, |z| z),
            None if self.ty.is_signed() => Self::rounded(self.ty, self.value().max(-self.value())),
            None => self,
        }
    }

    /// The number of magnitude one that points the same way. Zero and NaN stay as they are.
    #[must_use]
    pub fn sign(self) -> Self {
        match self.ty {
            ty if ty.is_signed() => self.with(self.value().max(-1).min(1)),
            ty if ty.is_unsigned() => self.with(self.value().min(1)),
            _ => self.map_exact(|x| x.abs().gt(0).select(x.like(1).copysign(x), x), Complex::sign),
        }
    }

    /// `self` to the power of `exponent`.
    #[must_use]
    pub fn pow(self, exponent: Self) -> Self {
        let whole = |base, exponent| integer::power(base, exponent, self.ty.bit_width());
        self.zip(exponent, |a, b| if self.ty.is_integer() { whole(a, b) } else { math::pow(a, b) }, Complex::pow)
    }
}

impl ops::Add for Element<'_> {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        if self.ty == ElementType::Pred {
            ops::BitOr::bitor(self, other)
        } else {
            self.zip(other, Value::add, Complex::add)
        }
    }
}

impl ops::Sub for Element<'_> {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        if self.ty == ElementType::Pred { self.refuse("subtract") } else { self.zip(other, Value::sub, Complex::sub) }
    }
}

impl ops::Mul for Element<'_> {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        if self.ty == ElementType::Pred {
            ops::BitAnd::bitand(self, other)
        } else {
            self.zip(other, Value::mul, Complex::mul)
        }
    }
}

impl ops::Div for Element<'_> {
    type Output = Self;
    fn div(self, other: Self) -> Self {
        match self.ty {
            ElementType::Pred => self.refuse("divide"),
            ty if ty.is_integer() => Self::rounded(ty, integer::divide(self.value(), other.value())),
            ElementType::F32 => self.with(math::divide(self.value(), other.value())),
            // It has the range of f32, and its rounding hides an error in the last places of that.
            ElementType::BF16 => self.zip(other, math::divide_scaled, Complex::div),
            _ => self.zip(other, Value::div, Complex::div),
        }
    }
}

/// The result has the dividend's sign.
impl ops::Rem for Element<'_> {
    type Output = Self;
    fn rem(self, other: Self) -> Self {
        match self.ty {
            ty if ty.is_integer() => self.with(integer::remainder(self.value(), other.value())),
            ty if ty.is_float() => Self::rounded(ty, math::fmod(self.value(), other.value())),
            _ => self.refuse("remainder"),
        }
    }
}

impl ops::Neg for Element<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        if self.ty == ElementType::Pred { self.refuse("negate") } else { self.map_exact(Value::neg, Complex::neg) }
    }
}
