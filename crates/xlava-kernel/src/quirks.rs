//! Rewrites that keep an operation away from a driver's faults.

use crate::fold::float;
use crate::ir::Pure;
use crate::{Kernel, Type, Value};

/// Another way to compute `op`, if the driver would get it wrong.
pub(crate) fn avoid<'k>(k: &'k Kernel, op: Pure, ty: Type, operands: &[Value<'k>]) -> Option<Value<'k>> {
    hide_zero(k, op, ty, operands).or_else(|| hide_join(k, op, ty, operands))
}

/// A zero that no driver can see through: the lowest bit of the table's address, which is aligned.
fn hidden_zero(k: &Kernel) -> Value<'_> {
    k.table().low() & 1
}

/// Where the driver would fold arithmetic on a constant zero, the same operation on a zero that it cannot see.
fn hide_zero<'k>(k: &'k Kernel, op: Pure, ty: Type, operands: &[Value<'k>]) -> Option<Value<'k>> {
    let arithmetic = matches!(op, Pure::Add | Pure::Sub | Pure::Mul | Pure::MulAdd);
    // lavapipe 26 folds `0 / x` to zero and `x / 0` to anything. Both are too rare to be worth a quirk.
    let is_at_risk = op == Pure::Div || (arithmetic && k.target().quirks.folds_float_zero);
    if !(ty.is_float() && is_at_risk) {
        return None;
    }
    let hide = |x: &Value<'k>| match x.constant_bits() {
        Some(bits) if float(ty, bits) == 0.0 => (hidden_zero(k).cast(ty.unsigned()) | bits).bitcast(ty),
        _ => *x,
    };
    Some(k.intern(op, ty, &operands.iter().map(hide).collect::<Vec<_>>()))
}

/// Where the driver crashes on a join, a shift. It makes joins of its own from 64-bit masks and shifts that it can see.
fn hide_join<'k>(k: &'k Kernel, op: Pure, ty: Type, operands: &[Value<'k>]) -> Option<Value<'k>> {
    if !(k.target().quirks.crashes_on_joins && k.target().features.int64 && ty.is_wide_integer()) {
        return None;
    }
    let hide = |x: &Value<'k>| if x.constant_bits().is_some() { hidden_zero(k).cast(x.ty) + *x } else { *x };
    match (op, operands) {
        (Pure::Join, &[low, high]) => Some(low.cast(ty) | (high.cast(ty) << 32)),
        (Pure::And | Pure::Or | Pure::Xor | Pure::Mul | Pure::ShiftLeft | Pure::ShiftRight, [a, b]) => {
            Some(k.intern(op, ty, &[hide(a), hide(b)]))
        }
        _ => None,
    }
}
