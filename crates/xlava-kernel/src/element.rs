//! Array elements of every type, held in machine values, with XLA's arithmetic.
//!
//! A narrow integer is kept extended to a word, and a narrow float as the `F32` of the same value. Each operation
//! wraps or rounds its result, so an element always holds a value that its type has.

mod arithmetic;
mod array;
mod bits;
mod convert;
mod half;
mod integer;
mod narrow_float;
mod order;
mod words;

use xlava_shape::ElementType;

pub use self::array::Array;
use crate::math::Complex;
use crate::{Bundle, Error, Index, Kernel, Type, Value};

/// One element of an array.
#[derive(Clone, Copy)]
pub struct Element<'k> {
    ty: ElementType,
    form: Form<'k>,
}

#[derive(Clone, Copy)]
enum Form<'k> {
    Real(Value<'k>),
    /// A value with the bits that it was decoded from, so that merely moving it needs no decoding or encoding.
    Decoded {
        value: Value<'k>,
        bits: Value<'k>,
    },
    Complex(Complex<'k>),
}

/// The machine type that `ty`, or each of its parts, is computed in.
fn working_type(ty: ElementType) -> Type {
    match ty.real_type() {
        ElementType::Pred => Type::Bool,
        ElementType::F64 => Type::F64,
        ElementType::S64 => Type::S64,
        ElementType::U64 => Type::U64,
        ty if ty.is_float() => Type::F32,
        ty if ty.is_signed() => Type::S32,
        _ => Type::U32,
    }
}

impl<'k> Element<'k> {
    /// The element with these bits, as `Literal::bits` gives them.
    pub fn constant(k: &'k Kernel, ty: ElementType, bits: u128) -> Self {
        let part = ty.real_type();
        let real = |bits: u128| Self::from_bits(part, k.constant_bits(working_type(ty).unsigned(), bits as u64));
        if ty.is_complex() { Self::complex(real(bits), real(bits >> part.bit_width())) } else { real(bits) }
    }

    /// The element with no bit set.
    pub fn zero(k: &'k Kernel, ty: ElementType) -> Self {
        Self::constant(k, ty, 0)
    }

    /// An index as an element.
    pub fn from_index(k: &'k Kernel, index: &Index, ty: ElementType) -> Self {
        Self::from_value(k.index_value(index)).convert(ty)
    }

    /// A machine value as an element of the same type.
    pub fn from_value(value: Value<'k>) -> Self {
        let ty = match value.ty() {
            Type::Bool => ElementType::Pred,
            Type::U32 => ElementType::U32,
            Type::S32 => ElementType::S32,
            Type::U64 => ElementType::U64,
            Type::S64 => ElementType::S64,
            Type::F16 => unreachable!("an f16 element is held as an `F32`"),
            Type::F32 => ElementType::F32,
            Type::F64 => ElementType::F64,
            Type::Vector(..) | Type::Matrix(..) => unreachable!("an element is a scalar"),
        };
        Self { ty, form: Form::Real(value) }
    }

    /// The complex number with these parts, which are both `f32` or both `f64`.
    pub fn complex(re: Self, im: Self) -> Self {
        let Some(ty) = re.ty.complex_type() else { return re.refuse("complex") };
        Self { ty, form: Form::Complex(Complex { re: re.value(), im: im.value() }) }
    }

    /// The type in which sums of `ty` are kept.
    pub fn accumulator_type(ty: ElementType) -> ElementType {
        match ty.bit_width() {
            2..32 if ty.is_float() => ElementType::F32,
            2..32 if ty.is_signed() => ElementType::S32,
            2..32 => ElementType::U32,
            _ => ty,
        }
    }

    /// The element's type.
    pub fn ty(self) -> ElementType {
        self.ty
    }

    /// A real element in its working type, or the real part of a complex one.
    pub fn value(self) -> Value<'k> {
        match self.form {
            Form::Real(value) | Form::Decoded { value, .. } => value,
            Form::Complex(z) => z.re,
        }
    }

    /// The real part.
    #[must_use]
    pub fn real(self) -> Self {
        if self.ty.is_complex() { Self::from_value(self.value()) } else { self }
    }

    /// The imaginary part.
    #[must_use]
    pub fn imaginary(self) -> Self {
        match self.form {
            Form::Complex(z) => Self::from_value(z.im),
            _ => Self::rounded(self.ty, self.value().like(0)),
        }
    }

    fn kernel(self) -> &'k Kernel {
        self.value().kernel()
    }

    fn as_complex(self) -> Option<Complex<'k>> {
        if let Form::Complex(z) = self.form { Some(z) } else { None }
    }

    /// An element of the same type, with a value that the type is known to have.
    fn with(self, value: Value<'k>) -> Self {
        Self { form: Form::Real(value), ..self }
    }

    fn with_complex(self, z: Complex<'k>) -> Self {
        Self { form: Form::Complex(z), ..self }
    }

    /// A result of the working type, wrapped or rounded to the real type `ty`.
    fn rounded(ty: ElementType, value: Value<'k>) -> Self {
        let spare = value.ty().bits() - ty.bit_width();
        let value = match ty.float_format() {
            _ if spare == 0 => value,
            Some(format) => narrow_float::round_result(format, value),
            None if ty.is_signed() => value << spare >> spare,
            None => value & (u32::MAX >> spare),
        };
        Self { ty, form: Form::Real(value) }
    }

    /// Makes the kernel fail, because `operation` has no meaning for this type.
    #[must_use]
    pub fn refuse(self, operation: &str) -> Self {
        self.kernel().refuse(Error::Unsupported(format!("{operation} of {}", self.ty)));
        self
    }
}

impl<'k> Bundle<'k> for Element<'k> {
    fn map_values(&self, replace: &mut dyn FnMut(Value<'k>) -> Value<'k>) -> Self {
        match self.form {
            Form::Complex(z) => self.with_complex(z.map_values(replace)),
            _ => self.with(replace(self.value())),
        }
    }
}
