//! Checks the kernel IR's invariants. [`Kernel::finish`](crate::Kernel::finish) does so in debug builds.
//!
//! - A node is in the block that it names, once.
//! - A value is defined before it is used, in the same block or in one that encloses it.
//! - Only a node that has a result is an operand, and a `Defined` one belongs to a branch or a loop.
//! - An operation has the operands that it takes, of the types that its result needs. Arithmetic is on scalars, except
//!   that accumulators may be added and multiplied.
//! - An access to shared memory has the type of its array, and the matrices of a product have one form.
//! - Both arms of a branch yield the types of its results, and a loop's body yields the types that it carries.
//! - An exit stands directly in the body of a loop.

use crate::ir::{BlockId, Function, Node, NodeId, Op, Ordered, Pure};
use crate::{MatrixRole, Type};

/// Says which invariant is broken, and where.
pub(crate) fn verify(function: &Function) -> Result<(), String> {
    Verifier { function, visible: vec![false; function.nodes.len()] }.block(BlockId(0), false, &[])
}

struct Verifier<'a> {
    function: &'a Function,
    /// For each node, whether it can be an operand here.
    visible: Vec<bool>,
}

fn require(holds: bool, otherwise: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}

impl Verifier<'_> {
    fn types(&self, ids: &[NodeId]) -> Vec<Type> {
        ids.iter().map(|&id| self.function[id].ty).collect()
    }

    fn are_visible(&self, ids: &[NodeId]) -> bool {
        ids.iter().all(|id| self.visible[id.0 as usize])
    }

    fn define(&mut self, ids: &[NodeId]) -> Result<(), String> {
        for &id in ids {
            require(!self.visible[id.0 as usize], "a value is defined twice")?;
            self.visible[id.0 as usize] = true;
        }
        Ok(())
    }

    fn block(&mut self, block: BlockId, is_loop: bool, yielded: &[Type]) -> Result<(), String> {
        let function = self.function;
        for &id in &function[block].nodes {
            let node = &function[id];
            let checked = self.node(id, block, is_loop);
            checked.map_err(|fault| {
                format!("{fault}\n  in {:?} of {:?}: {}", node.op, self.types(&node.operands), node.ty)
            })?;
        }
        let yields = &function[block].yields;
        require(self.are_visible(yields), "a value is yielded where it is not defined")?;
        require(self.types(yields) == yielded, "a block yields the wrong types")?;
        for &id in &function[block].nodes {
            self.visible[id.0 as usize] = false;
        }
        Ok(())
    }

    fn node(&mut self, id: NodeId, block: BlockId, is_in_loop: bool) -> Result<(), String> {
        let node = &self.function[id];
        require(node.block == block, "a node is in another block than it names")?;
        require(self.are_visible(&node.operands), "a value is used where it is not defined")?;
        let operands = self.types(&node.operands);
        let is_well_typed = match &node.op {
            Op::Pure(op) => pure_is_well_typed(*op, &operands, node.ty),
            Op::Ordered(op) => self.ordered_is_well_typed(op, &operands, node),
        };
        require(is_well_typed, "an operation has the wrong types")?;
        match &node.op {
            Op::Ordered(Ordered::Branch { arms, results }) => {
                let types = self.types(results);
                arms.iter().try_for_each(|&arm| self.block(arm, false, &types))?;
                self.define(results)
            }
            Op::Ordered(Ordered::Loop { body, carried, results }) => {
                self.define(carried)?;
                self.block(*body, true, &operands)?;
                self.define(results)
            }
            Op::Ordered(Ordered::ExitUnless) => require(is_in_loop, "an exit is not directly in a loop"),
            Op::Ordered(Ordered::Defined) => Ok(()),
            op if op.has_result() => self.define(&[id]),
            _ => Ok(()),
        }
    }

    fn ordered_is_well_typed(&self, op: &Ordered, operands: &[Type], node: &Node) -> bool {
        use Type::{Bool, Matrix, U32, U64};
        let stored = |array: &u32| self.function.shared.get(*array as usize).map(|&(ty, _)| ty);
        match (op, operands) {
            (Ordered::Load, [U64]) => is_storable(node.ty),
            (Ordered::Store, &[U64, value]) => is_storable(value),
            (Ordered::StoreNarrow { .. }, [U64, U32]) => true,
            (Ordered::Atomic(_), [U64, U32]) => node.ty == U32,
            (Ordered::AtomicShared(array, _), &[position, U32]) => is_word(position) && stored(array) == Some(U32),
            (Ordered::LoadShared(array), &[position]) => is_word(position) && stored(array) == Some(node.ty),
            (Ordered::StoreShared(array), &[position, value]) => is_word(position) && stored(array) == Some(value),
            (Ordered::LoadMatrix(..), &[first, U32]) => is_word(first) && matches!(node.ty, Matrix(..)),
            (Ordered::StoreMatrix(_), &[first, U32, Matrix(..)]) => is_word(first),
            (Ordered::MultiplyMatrices, [Matrix(unit, _), ..]) => {
                let expected =
                    [MatrixRole::Lhs, MatrixRole::Rhs, MatrixRole::Accumulator].map(|role| Matrix(*unit, role));
                operands == expected && node.ty == expected[2]
            }
            (Ordered::ShuffleXor | Ordered::Broadcast, &[value, U32]) => {
                value == node.ty && value.is_scalar() && value.bits() == 32
            }
            (Ordered::Loop { carried, results, .. }, _) => {
                self.types(carried) == operands && self.types(results) == operands
            }
            (Ordered::Branch { .. } | Ordered::ExitUnless, [Bool]) => true,
            (Ordered::Barrier(_) | Ordered::Defined, []) => true,
            _ => false,
        }
    }
}

fn is_word(ty: Type) -> bool {
    matches!(ty, Type::U32 | Type::S32)
}

fn is_integer(ty: Type) -> bool {
    is_word(ty) || ty.is_wide_integer()
}

fn is_number(ty: Type) -> bool {
    is_integer(ty) || ty.is_float()
}

fn is_storable(ty: Type) -> bool {
    is_number(ty.components().0)
}

fn pure_is_well_typed(op: Pure, operands: &[Type], ty: Type) -> bool {
    use Pure::*;
    use Type::{Bool, F16, F32, U32, U64};
    let has_own_type = operands.iter().all(|&operand| operand == ty);
    let is_accumulator = matches!(ty, Type::Matrix(_, MatrixRole::Accumulator));
    match (op, operands) {
        (Constant(_), []) => ty.is_scalar() || is_accumulator,
        (Builtin(_), []) => ty == U32,
        (Table, []) | (Join, [U32, U32]) => ty == U64,
        (Entry, [U64]) => ty == U32.vector(2),
        (Read(_), [U64]) => is_storable(ty),
        (Vector, &[first, ..]) => {
            ty.components() == (first, operands.len() as u32) && operands.iter().all(|&operand| operand == first)
        }
        (Component(number), &[Type::Vector(&component, width)]) => ty == component && number < width,
        (Half(0 | 1), [U64]) | (PackHalves, [F16, F16] | [F32, F32]) => ty == U32,
        (FromHalf, [U32]) => ty == F32,
        (Convert, &[from]) => is_number(from) && is_number(ty),
        (Bitcast, &[from]) => is_number(from) && is_storable(ty) && from.bits() == ty.bits(),
        (Select, &[Bool, then, otherwise]) => ty.is_scalar() && then == ty && otherwise == ty,
        (Not, [Bool]) => ty == Bool,
        (MulAdd, [_, _, _]) | (Negate | Abs | Sqrt | InverseSqrt | Exp2 | Floor | Ceil | RoundEven, [_]) => {
            has_own_type && ty.is_float()
        }
        (CountOnes | HighestBit, [U32]) | (MulHigh, [U32, U32]) => ty == U32,
        (Add | Sub | Mul, [_, _]) => has_own_type && (is_number(ty) || is_accumulator),
        (Div | Min | Max, [_, _]) => has_own_type && is_number(ty),
        (Rem, [_, _]) => has_own_type && matches!(ty, U32 | U64),
        (And | Or | Xor, [_, _]) => has_own_type && (is_integer(ty) || ty == Bool),
        (ShiftLeft | ShiftRight, &[value, U32]) => value == ty && is_integer(ty),
        (Equal | NotEqual | Less | LessOrEqual, &[a, b]) => a == b && is_number(a) && ty == Bool,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use xlava_target::{MatrixInput, Target};

    use super::*;
    use crate::{Kernel, MatrixOrder};

    /// The first line of what is wrong with a kernel, after `build` has made it.
    fn fault(build: impl FnOnce(&Kernel)) -> Option<String> {
        let k = Kernel::new(&Target::named("amd-rdna4").unwrap());
        build(&k);
        let verdict = verify(&k.state.borrow().function);
        verdict.err().map(|fault| fault.lines().next().unwrap().into())
    }

    fn sum_in_a_loop(k: &Kernel) {
        let input = k.input(0, 4, 8);
        let sum = k.fold(8, k.constant(Type::U32, 0), |i, sum| sum + input.load(&i));
        k.output(1, 4, 1).store(&0.into(), &[sum]);
    }

    #[test]
    fn what_the_builder_makes_is_valid() {
        assert_eq!(fault(sum_in_a_loop), None);
    }

    #[test]
    fn a_use_before_its_definition_is_found() {
        let found = fault(|k| {
            sum_in_a_loop(k);
            k.state.borrow_mut().function.blocks[1].nodes.reverse();
        });
        assert_eq!(found.unwrap(), "a value is used where it is not defined");
    }

    #[test]
    fn a_value_that_leaves_its_block_is_found() {
        let found = fault(|k| {
            let (mut leaked, condition) = (None, k.input(0, 4, 2).load(&0.into()).ne(0));
            k.when(condition, || leaked = Some(k.output(1, 4, 2).load(&0.into())));
            k.branch(condition, || leaked.unwrap(), || leaked.unwrap());
        });
        assert_eq!(found.unwrap(), "a value is yielded where it is not defined");
    }

    #[test]
    fn arithmetic_on_the_wrong_type_is_found() {
        let found = fault(|k| _ = k.input(0, 4, 1).load(&0.into()).bitcast(Type::F32) & 1);
        assert_eq!(found.unwrap(), "an operation has the wrong types");
    }

    #[test]
    fn a_product_of_two_forms_is_found() {
        let found = fault(|k| {
            let [f16, bf16] =
                [MatrixInput::F16, MatrixInput::Bf16].map(|it| k.target().features.matrices.best(it).unwrap());
            let shared = k.shared_vectors(Type::U32, 4, 64);
            let load = |unit, role| shared.load_matrix(unit, role, MatrixOrder::RowMajor, &0.into(), 2);
            _ = k.zero_matrix(f16).add_product(load(f16, MatrixRole::Lhs), load(bf16, MatrixRole::Rhs));
        });
        assert_eq!(found.unwrap(), "an operation has the wrong types");
    }

    #[test]
    fn an_exit_outside_a_loop_is_found() {
        let found = fault(|k| _ = k.push(Ordered::ExitUnless, Type::Bool, &[k.boolean(true)]));
        assert_eq!(found.unwrap(), "an exit is not directly in a loop");
    }
}
