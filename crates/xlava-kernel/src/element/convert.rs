//! Conversions between element types.

use xlava_shape::ElementType;

use super::{narrow_float, working_type};
use crate::ir::Pure;
use crate::{Element, Type, Value};

impl Element<'_> {
    /// The same number in another type. Integers wrap and floats round to nearest, once. From float to integer it
    /// saturates, with NaN as zero. From complex to real the imaginary part is dropped.
    #[must_use]
    pub fn convert(self, ty: ElementType) -> Self {
        let (x, working) = (self.value(), working_type(ty));
        if ty == self.ty {
            self
        } else if ty.is_complex() {
            let re = self.real().convert(ty.real_type());
            let im = if self.ty.is_complex() { self.imaginary().convert(re.ty) } else { re.imaginary() };
            Self::complex(re, im)
        } else if ty == ElementType::Pred {
            Self::from_value(self.as_complex().map_or_else(|| x.cast(Type::Bool), |z| z.re.ne(0) | z.im.ne(0)))
        } else if let Some(range) = ty.integer_range().filter(|_| x.ty().is_float()) {
            Self { ty, ..Self::from_value(saturate(x, working, range)) }
        } else if let Some(format) = ty.float_format().filter(|_| ty.bit_width() < 32) {
            let single = if self.ty.bit_width() >= 32 { round_to_odd(x) } else { x.cast(working) };
            let value = if narrow_float::holds(format, self.ty) {
                single
            } else if is_computed(single) {
                narrow_float::round_result(format, single)
            } else {
                narrow_float::round(format, single)
            };
            Self { ty, ..Self::from_value(value) }
        } else if ty == ElementType::F64 && self.ty.float_format().is_some_and(|format| !format.signed) {
            // The least power is an `F32` subnormal, which a device may read as zero.
            let (wide, is_least) = (x.cast(working), x.to_bits().eq(narrow_float::LEAST_POWER));
            Self::from_value(is_least.select(wide.like(f64::from(f32::from_bits(narrow_float::LEAST_POWER))), wide))
        } else {
            Self::rounded(ty, x.cast(working))
        }
    }
}

/// Whether a float comes straight from the hardware's arithmetic, and so has no payload or subnormal to keep.
fn is_computed(x: Value) -> bool {
    [Pure::Add, Pure::Sub, Pure::Mul, Pure::Div, Pure::MulAdd].into_iter().any(|op| x.operand_of(op, 0).is_some())
}

fn saturate(x: Value, ty: Type, (min, max): (i128, i128)) -> Value {
    let constant = |number: i128| x.kernel().constant_bits(ty, number as u64);
    let below = x.is_nan().select(constant(0), constant(min));
    x.ge((max + 1) as f64).select(constant(max), x.gt(min as f64).select(x.cast(ty), below))
}

/// `x` as an `F32` whose last bit is set if any were lost, so that rounding it again is as good as rounding `x`.
fn round_to_odd(x: Value) -> Value {
    match x.ty() {
        Type::F32 => x,
        Type::F64 => {
            let near = x.cast(Type::F32);
            let (size, near_size) = (x.abs(), near.abs().cast(Type::F64));
            let (above, below) = (near_size.gt(size), near_size.lt(size));
            ((near.to_bits() - above.cast(Type::U32)) | (above | below).cast(Type::U32)).bitcast(Type::F32)
        }
        ty => {
            let size = if ty.is_signed() { x ^ (x >> (ty.bits() - 1)) } else { x };
            let excess = size.leading_zeros().like(ty.bits() - 24) - size.leading_zeros().min(ty.bits() - 24);
            let lost = (x.like(1) << excess) - 1;
            ((x | ((x & lost) + lost)) & !lost).cast(Type::F32)
        }
    }
}
