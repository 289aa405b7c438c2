//! Machine values and their operations.
//!
//! These are the hardware's operations, so the corner cases on which drivers differ are the caller's to avoid:
//! division by zero, shifts by the width or more, conversions that overflow, and NaN in `min` and `max`.

use std::ops;

use crate::ir::{NodeId, Op, Pure};
use crate::{Bundle, Kernel, Type};

/// A scalar in a kernel. Float arithmetic on it is strict: never reassociated or contracted.
#[derive(Clone, Copy)]
pub struct Value<'k> {
    pub(crate) kernel: &'k Kernel,
    pub(crate) id: NodeId,
    pub(crate) ty: Type,
}

/// A value, or a number that takes the type of the value beside it.
pub trait Operand<'k> {
    /// This operand as a value. A number is given the type `ty`.
    fn into_value(self, kernel: &'k Kernel, ty: Type) -> Value<'k>;
}

impl<'k> Operand<'k> for Value<'k> {
    fn into_value(self, _: &'k Kernel, _: Type) -> Value<'k> {
        self
    }
}

macro_rules! numbers {
    ($($number:ty),*) => {$(
        impl<'k> Operand<'k> for $number {
            fn into_value(self, kernel: &'k Kernel, ty: Type) -> Value<'k> {
                kernel.constant_bits(ty, match ty {
                    Type::F32 => u64::from((self as f32).to_bits()),
                    Type::F64 => (self as f64).to_bits(),
                    _ => self as i128 as u64,
                })
            }
        }
    )*};
}
numbers!(i32, u32, i64, u64, usize, f64);

impl Kernel {
    /// The constant with the low bits of `bits`.
    pub fn constant_bits(&self, ty: Type, bits: u64) -> Value<'_> {
        self.intern(Pure::Constant(bits & (u64::MAX >> (64 - ty.bits()))), ty, &[])
    }

    /// The constant nearest to `number`.
    pub fn constant<'k>(&'k self, ty: Type, number: impl Operand<'k>) -> Value<'k> {
        number.into_value(self, ty)
    }

    /// True or false.
    pub fn boolean(&self, truth: bool) -> Value<'_> {
        self.constant_bits(Type::Bool, truth.into())
    }
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident => $op:ident,)*) => {$(
        $(#[$doc])*
        #[must_use]
        pub fn $name(self) -> Self {
            self.kernel.apply(Pure::$op, self.ty, &[self])
        }
    )*};
}

impl<'k> Value<'k> {
    /// The kernel that the value belongs to.
    pub fn kernel(self) -> &'k Kernel {
        self.kernel
    }

    /// The value's type.
    pub fn ty(self) -> Type {
        self.ty
    }

    /// Whether the block that defines the value is still being built, so that the value can be used.
    pub fn is_visible(self) -> bool {
        self.kernel.is_visible(self.id)
    }

    pub(crate) fn is_opaque(self) -> bool {
        self.kernel.state.borrow().function[self.id].opaque
    }

    /// Notes that the value is the same throughout a workgroup if `other` is. That only chooses how loads are written.
    pub fn assume_as_uniform_as(self, other: Self) {
        let function = &mut self.kernel.state.borrow_mut().function;
        function[self.id].uniform = function[other.id].uniform;
    }

    /// The value's bits, if it is a constant.
    pub fn constant_bits(self) -> Option<u64> {
        match self.kernel.state.borrow().function[self.id].op {
            Op::Pure(Pure::Constant(bits)) => Some(bits),
            _ => None,
        }
    }

    /// The operand at `position`, if the value is the result of `op`.
    pub(crate) fn operand_of(self, op: Pure, position: usize) -> Option<Self> {
        let function = &self.kernel.state.borrow().function;
        let node = &function[self.id];
        matches!(node.op, Op::Pure(own) if own == op).then(|| self.kernel.value(node.operands[position]))
    }

    /// `other` with this value's type.
    #[must_use]
    pub fn like(self, other: impl Operand<'k>) -> Self {
        let other = other.into_value(self.kernel, self.ty);
        assert_eq!(self.ty, other.ty, "operands have one type");
        other
    }

    pub(crate) fn binary(self, op: Pure, other: impl Operand<'k>) -> Self {
        self.kernel.apply(op, self.ty, &[self, self.like(other)])
    }

    fn shift(self, op: Pure, count: impl Operand<'k>) -> Self {
        self.kernel.apply(op, self.ty, &[self, count.into_value(self.kernel, Type::U32).cast(Type::U32)])
    }

    fn compare(self, op: Pure, other: impl Operand<'k>) -> Self {
        let operands = [self, self.like(other)].map(|x| if x.ty == Type::Bool { x.cast(Type::U32) } else { x });
        self.kernel.apply(op, Type::Bool, &operands)
    }

    unary! {
        /// A float without its sign.
        abs => Abs,
        /// The square root.
        sqrt => Sqrt,
        /// One over the square root, to 2 ulp, for a positive number.
        inverse_sqrt => InverseSqrt,
        /// The nearest whole number below or at a float.
        floor => Floor,
        /// The nearest whole number above or at a float.
        ceil => Ceil,
        /// The nearest whole number, and the even one at a tie.
        round_even => RoundEven,
    }

    /// `self * factor + addend` on floats. Some drivers round once and some twice, so rely on neither.
    #[must_use]
    pub fn mul_add(self, factor: impl Operand<'k>, addend: impl Operand<'k>) -> Self {
        self.kernel.apply(Pure::MulAdd, self.ty, &[self, self.like(factor), self.like(addend)])
    }

    /// The high word of the product of two `U32`s.
    #[must_use]
    pub fn mul_high(self, other: impl Operand<'k>) -> Self {
        self.binary(Pure::MulHigh, other)
    }

    /// The lesser value.
    #[must_use]
    pub fn min(self, other: impl Operand<'k>) -> Self {
        self.binary(Pure::Min, other)
    }

    /// The greater value.
    #[must_use]
    pub fn max(self, other: impl Operand<'k>) -> Self {
        self.binary(Pure::Max, other)
    }

    /// The number of set bits, as a `U32`.
    #[must_use]
    pub fn count_ones(self) -> Self {
        if self.ty.bits() == 64 {
            return self.low().count_ones() + self.high().count_ones();
        }
        self.kernel.apply(Pure::CountOnes, Type::U32, &[self.to_bits()])
    }

    /// The number of zeros above the highest set bit, as a `U32`.
    #[must_use]
    pub fn leading_zeros(self) -> Self {
        if self.ty.bits() == 64 {
            return self.high().eq(0).select(self.low().leading_zeros() + 32, self.high().leading_zeros());
        }
        let highest = self.kernel.apply(Pure::HighestBit, Type::U32, &[self.to_bits()]);
        highest.like(31) - highest
    }

    /// Whether the two are equal. Like every comparison but `ne`, false for NaN.
    #[must_use]
    pub fn eq(self, other: impl Operand<'k>) -> Self {
        self.compare(Pure::Equal, other)
    }

    /// Whether the two differ.
    #[must_use]
    pub fn ne(self, other: impl Operand<'k>) -> Self {
        self.compare(Pure::NotEqual, other)
    }

    /// `self < other`.
    #[must_use]
    pub fn lt(self, other: impl Operand<'k>) -> Self {
        self.compare(Pure::Less, other)
    }

    /// `self <= other`.
    #[must_use]
    pub fn le(self, other: impl Operand<'k>) -> Self {
        self.compare(Pure::LessOrEqual, other)
    }

    /// `self > other`.
    #[must_use]
    pub fn gt(self, other: impl Operand<'k>) -> Self {
        self.like(other).lt(self)
    }

    /// `self >= other`.
    #[must_use]
    pub fn ge(self, other: impl Operand<'k>) -> Self {
        self.like(other).le(self)
    }

    /// `then` where this condition holds, else `otherwise`.
    pub fn select<T: Bundle<'k>>(self, then: T, otherwise: T) -> T {
        let pairs = then.values().into_iter().zip(otherwise.values());
        then.with_values(pairs.map(|(a, b)| self.kernel.apply(Pure::Select, a.ty, &[self, a, a.like(b)])))
    }

    /// The same number in another type. Integers wrap, floats are cut toward zero, and all but zero is true.
    #[must_use]
    pub fn cast(self, ty: Type) -> Self {
        match (self.ty, ty) {
            (from, to) if from == to => self,
            (_, Type::Bool) => self.ne(0),
            (Type::Bool, _) => self.select(self.kernel.constant(ty, 1), self.kernel.constant(ty, 0)),
            (from, to) if from.is_float() || to.is_float() => self.kernel.apply(Pure::Convert, ty, &[self]),
            (from, to) if from.bits() == to.bits() => self.bitcast(ty),
            (from, _) if from.bits() == 64 => self.low().bitcast(ty),
            (from, _) => self
                .kernel
                .apply(Pure::Convert, if from.is_signed() { Type::S64 } else { Type::U64 }, &[self])
                .bitcast(ty),
        }
    }

    /// The same bits in another type of the same width.
    #[must_use]
    pub fn bitcast(self, ty: Type) -> Self {
        assert_eq!(self.ty.bits(), ty.bits(), "a bitcast keeps the width");
        self.kernel.apply(Pure::Bitcast, ty, &[self])
    }

    /// The same bits, unsigned.
    #[must_use]
    pub fn to_bits(self) -> Self {
        self.bitcast(self.ty.unsigned())
    }

    /// The low word of a 64-bit value, as a `U32`.
    #[must_use]
    pub fn low(self) -> Self {
        self.kernel.apply(Pure::Half(0), Type::U32, &[self.to_bits()])
    }

    /// The high word of a 64-bit value, as a `U32`.
    #[must_use]
    pub fn high(self) -> Self {
        self.kernel.apply(Pure::Half(1), Type::U32, &[self.to_bits()])
    }

    /// The vector of these scalars, or the only one.
    pub(crate) fn vector(components: &[Self]) -> Self {
        match *components {
            [only] => only,
            _ => components[0].kernel.apply(Pure::Vector, components[0].ty.vector(components.len()), components),
        }
    }

    /// One component of a vector. A scalar is its own.
    pub(crate) fn component(self, number: u32) -> Self {
        match self.ty {
            Type::Vector(component, _) => self.kernel.apply(Pure::Component(number), *component, &[self]),
            _ => self,
        }
    }

    pub(crate) fn components(self) -> impl Iterator<Item = Self> {
        (0..self.ty.components().1).map(move |number| self.component(number))
    }

    /// The 64-bit value of type `ty` that has these two words.
    pub fn join(low: Self, high: Self, ty: Type) -> Self {
        low.kernel.apply(Pure::Join, Type::U64, &[low.to_bits(), high.to_bits()]).bitcast(ty)
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident $via:ident $op:ident,)*) => {$(
        impl<'k, T: Operand<'k>> ops::$trait<T> for Value<'k> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                self.$via(Pure::$op, other)
            }
        }
    )*};
}
operators! {
    Add add binary Add,
    Sub sub binary Sub,
    Mul mul binary Mul,
    Div div binary Div,
    BitAnd bitand binary And,
    BitOr bitor binary Or,
    BitXor bitxor binary Xor,
    Shl shl shift ShiftLeft,
    Shr shr shift ShiftRight,
}

/// For integers. The result has the dividend's sign.
impl<'k, T: Operand<'k>> ops::Rem<T> for Value<'k> {
    type Output = Self;
    fn rem(self, other: T) -> Self {
        let other = self.like(other);
        // Vulkan leaves the signed remainder of negative numbers undefined.
        if self.ty.is_signed() { self - self / other * other } else { self.binary(Pure::Rem, other) }
    }
}

impl ops::Neg for Value<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        if self.ty.is_float() { self.kernel.apply(Pure::Negate, self.ty, &[self]) } else { self.like(0) - self }
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;
    fn not(self) -> Self {
        if self.ty == Type::Bool { self.kernel.apply(Pure::Not, self.ty, &[self]) } else { self ^ -1 }
    }
}
