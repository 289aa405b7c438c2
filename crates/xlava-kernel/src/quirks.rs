//! Keeps operations away from drivers' faults, mostly by hiding constants from their optimisers.

use crate::fold::float;
use crate::ir::Pure;
use crate::{Kernel, Type, Value};

/// `op` in a form that the driver gets right.
pub(crate) fn apply<'k>(k: &'k Kernel, op: Pure, ty: Type, operands: &[Value<'k>]) -> Value<'k> {
    let avoids_joins = k.target().quirks.crashes_on_joins && k.target().features.int64;
    if let (true, Pure::Join, &[low, high]) = (avoids_joins, op, operands) {
        return low.cast(ty) | (high.cast(ty) << 32);
    }
    let is_at_risk = |position: usize| {
        let is_mask = avoids_joins && may_become_a_join(op, ty);
        let is_zero = |bits| ty.is_float() && mistreats_zero(k, op) && float(ty, bits) == 0.0;
        operands[position].constant_bits().is_some_and(|bits| is_mask || is_zero(bits))
            || position == 0 && may_be_dropped(op, operands)
    };
    if !(0..operands.len()).any(is_at_risk) {
        return k.intern(op, ty, operands);
    }
    let safe = operands.iter().enumerate().map(|(position, &x)| if is_at_risk(position) { hidden(x) } else { x });
    k.intern(op, ty, &Vec::from_iter(safe))
}

/// The same value, which no driver can take for a constant: the lowest bit of the table's address is zero.
pub(crate) fn hidden(x: Value<'_>) -> Value<'_> {
    let zero = (x.kernel.table().low() & 1).cast(x.ty.unsigned());
    (zero + x.to_bits()).bitcast(x.ty)
}

/// lavapipe 26 folds `0 / x` to zero and `x / 0` to anything. Both are too rare to be worth a quirk.
fn mistreats_zero(k: &Kernel, op: Pure) -> bool {
    let arithmetic = matches!(op, Pure::Add | Pure::Sub | Pure::Mul | Pure::MulAdd);
    op == Pure::Div || (arithmetic && k.target().quirks.folds_float_zero)
}

/// Mesa makes joins of its own from 64-bit masks and shifts.
fn may_become_a_join(op: Pure, ty: Type) -> bool {
    use Pure::{And, Mul, Or, ShiftLeft, ShiftRight, Xor};
    ty.is_wide_integer() && matches!(op, And | Or | Xor | Mul | ShiftLeft | ShiftRight)
}

/// SwiftShader's optimiser forgets a library function of constants that it cannot fold, and then takes a loop's state
/// that passes through one for its first value. This is rare too.
fn may_be_dropped(op: Pure, operands: &[Value]) -> bool {
    use Pure::{Abs, Ceil, Floor, HighestBit, InverseSqrt, Max, Min, MulAdd, RoundEven, Sqrt};
    matches!(op, Min | Max | MulAdd | Abs | Sqrt | InverseSqrt | Floor | Ceil | RoundEven | HighestBit)
        && !operands.iter().any(|x| x.is_opaque())
}
