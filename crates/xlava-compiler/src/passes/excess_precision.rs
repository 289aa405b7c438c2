//! `xla_allow_excess_precision`: f16 and bf16 values that pass from arithmetic to arithmetic within a fusion stay f32.
//!
//! All the users of a value must see the same number, or `x == max(x)` could fail. So a value stays unrounded only if
//! it is not stored, and if every user in the whole program is arithmetic, whichever fusions it is copied into.

use rustc_hash::{FxHashMap, FxHashSet};
use xlava_hlo::{BinaryOp, Computation, ComputationId, Instruction, InstructionId, Module, Op, UnaryOp, Value};
use xlava_shape::{ArrayShape, ElementType};

use crate::Error;

/// The names of the values that may stay unrounded. Fusion keeps names, which must be unique.
pub(crate) struct ExcessPrecision(FxHashSet<String>);

impl ExcessPrecision {
    /// Looks at a module that is yet to be fused.
    pub(crate) fn find(module: &Module) -> Self {
        let mut names = FxHashSet::default();
        for computation in module.computations() {
            let mut must_round = computation.table(false);
            must_round[computation.root()] = true;
            for user in computation.instructions().iter().filter(|it| !is_arithmetic(it)) {
                user.operands.iter().for_each(|&operand| must_round[operand] = true);
            }
            let unrounded = computation.iter().filter(|&(id, it)| !must_round[id] && is_arithmetic(it) && is_half(it));
            names.extend(unrounded.map(|(_, it)| it.name.clone()));
        }
        Self(names)
    }

    /// Rewrites the fusions that the module has since been cut into.
    pub(crate) fn apply(&self, module: &mut Module) -> Result<(), Error> {
        let instructions = module.computations().iter().flat_map(Computation::instructions);
        let bodies =
            instructions.filter_map(|it| if let Op::Fusion(fusion) = &it.op { Some(fusion.computation) } else { None });
        Vec::from_iter(bodies).into_iter().try_for_each(|body| self.widen(module, body))
    }

    fn widen(&self, module: &mut Module, id: ComputationId) -> Result<(), Error> {
        let body = &module[id];
        let root = &body[body.root()];
        let is_stored = |id: InstructionId| id == body.root() || (root.op == Op::Tuple && root.operands.contains(&id));
        let unrounded = body.iter().map(|(id, it)| !is_stored(id) && is_arithmetic(it) && self.0.contains(&it.name));
        let mut unrounded = Vec::from_iter(unrounded).into_iter();

        // For each rounded value that is no longer needed, the `f32` one that stands for it.
        let mut wide = FxHashMap::<InstructionId, InstructionId>::default();
        module.rewrite(id, |b, it, operands| {
            let stays_wide = unrounded.next()?;
            if !stays_wide && !operands.iter().any(|x| wide.contains_key(&x.id())) {
                return None;
            }
            let widened = |x: &Value| wide.get(&x.id()).map(|&id| b.value(id));
            let exact = match (&it.op, operands) {
                (Op::Convert, &[x]) => widened(&x).unwrap_or(x),
                _ => {
                    let operands = operands.iter().map(|x| widened(x).unwrap_or_else(|| x.convert(ElementType::F32)));
                    b.op(it.op.clone(), &Vec::from_iter(operands))
                }
            };
            let rounded = b.op_as(Op::Convert, &[exact], it.shape.clone());
            if stays_wide {
                wide.insert(rounded.id(), exact.convert(ElementType::F32).id());
            }
            Some(rounded.named(&it.name))
        })?;
        module[id].prune(|_| false);
        Ok(())
    }
}

fn is_half(it: &Instruction) -> bool {
    matches!(it.shape.as_array().map(ArrayShape::element_type), Some(ElementType::F16 | ElementType::BF16))
}

/// Whether a small change to an operand makes only a small one to the result.
fn is_arithmetic(it: &Instruction) -> bool {
    use {BinaryOp::*, UnaryOp::*};
    match it.op {
        Op::Convert => it.array().element_type().is_float(),
        Op::Unary(op) => !matches!(op, Ceil | Floor | Imag | IsFinite | RoundNearestAfz | RoundNearestEven | Sign),
        Op::Binary(op) => matches!(op, Add | Subtract | Multiply | Divide | Power | Maximum | Minimum),
        _ => false,
    }
}
