//! Comparisons.

use super::parts::{Class, SIGN};
use crate::{Type, Value};

/// Whether neither is NaN.
pub(super) fn is_ordered<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    !(Class::of(a).is_nan | Class::of(b).is_nan)
}

pub(super) fn equal<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    let is_number = !Class::of(a).is_nan;
    if a.id == b.id {
        return is_number;
    }
    is_number & (a.to_bits().eq(b.to_bits()) | are_zeros(a, b))
}

/// `a < b`, where neither is NaN.
pub(super) fn precedes<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    key(a).lt(key(b)) & !are_zeros(a, b)
}

fn are_zeros<'k>(a: Value<'k>, b: Value<'k>) -> Value<'k> {
    Class::of(a).is_zero & Class::of(b).is_zero
}

/// An `S64` that sorts as the float does: a negative number has its magnitude inverted.
fn key(x: Value) -> Value {
    let flip = (x.high().bitcast(Type::S32) >> 31).to_bits();
    Value::join(x.low() ^ flip, x.high() ^ (flip & !SIGN), Type::S64)
}
