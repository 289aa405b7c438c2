//! Moves each stored value, with all that it inlines, into a fusion.

use rustc_hash::{FxHashMap, FxHashSet};
use xlava_hlo::{
    Computation, Fusion, FusionKind, Instruction, InstructionId, InstructionMap, Module, Op, OperandAlias,
};
use xlava_shape::{Shape, ShapeIndex};

use super::decide::{Placement, method, updated_operands};
use crate::analysis::{Method, Routine};

/// The computation that replaces `body`. The fusions' own computations are added to `module`.
pub(super) fn apply(module: &mut Module, body: &Computation, placements: &InstructionMap<Placement>) -> Computation {
    let (mut outer, mut moved) = (Computation::new(&body.name), body.table(None));
    for (id, it) in body.iter().filter(|(id, _)| placements[*id].stored && placements[*id].host.is_none()) {
        let (mut new, results) =
            if placements[id].leads { fusion(module, body, placements, id) } else { (it.clone(), vec![id]) };
        new.operands.iter_mut().for_each(|operand| *operand = moved[*operand].expect("operands are stored"));
        let new = outer.push(new);
        for (position, &result) in results.iter().enumerate() {
            let element = || Instruction::new(Op::GetTupleElement(position), [new], body[result].shape.clone());
            moved[result] = Some(if results.len() == 1 { new } else { outer.push(element()) });
        }
    }
    outer.set_root(moved[body.root()].expect("the root is stored"));
    outer
}

/// The instructions that the fusion of `root` computes, each after its operands.
///
/// The order depends only on how they are connected, so that equal layers of a model get equal fusions, and one kernel.
fn members(body: &Computation, placements: &InstructionMap<Placement>, root: InstructionId) -> Vec<InstructionId> {
    let (mut members, mut seen) = (Vec::new(), FxHashSet::default());
    let mut path = vec![(root, body[root].operands[direct_operands(&body[root])..].iter())];
    while let Some((id, operands)) = path.last_mut() {
        let is_member = |id: InstructionId| placements[id].is_copied() || placements[id].host == Some(root);
        match operands.find(|&&operand| is_member(operand) && seen.insert(operand)) {
            Some(&operand) => path.push((operand, body[operand].operands.iter())),
            None => {
                members.push(*id);
                path.pop();
            }
        }
    }
    members
}

/// The fusion that computes `root`, and the values that it stores. Its operands are still those of `body`.
fn fusion(
    module: &mut Module,
    body: &Computation,
    placements: &InstructionMap<Placement>,
    root: InstructionId,
) -> (Instruction, Vec<InstructionId>) {
    let in_place = updated_operands(&body[root]);
    let members = members(body, placements, root);

    // An array that is updated in place gets a parameter to itself, so that any other read of it shows as a conflict.
    let (mut fused, mut operands) = (Computation::new(format!("fused_{}", body[root].name)), Vec::new());
    let mut parameter = |fused: &mut Computation, id: InstructionId| {
        operands.push(id);
        fused.push(Instruction::new(Op::Parameter(operands.len() - 1), [], body[id].shape.clone()))
    };
    let targets: Vec<_> =
        body[root].operands[..direct_operands(&body[root])].iter().map(|&id| parameter(&mut fused, id)).collect();
    let mut moved = FxHashMap::default();
    for &id in &members {
        let mut new = body[id].clone();
        let own = if id == root { &targets[..] } else { &[] };
        let others = body[id].operands[own.len()..].iter();
        let others = others.map(|&operand| *moved.entry(operand).or_insert_with(|| parameter(&mut fused, operand)));
        new.operands = own.iter().copied().chain(others).collect();
        moved.insert(id, fused.push(new));
    }
    let results: Vec<_> =
        members.iter().copied().filter(|&id| id == root || placements[id].host == Some(root)).collect();
    let mut shape = body[root].shape.clone();
    if results.len() > 1 {
        shape = Shape::tuple(results.iter().map(|&id| body[id].shape.clone()));
        fused.push(Instruction::new(Op::Tuple, Vec::from_iter(results.iter().map(|id| moved[id])), shape.clone()));
    }

    let hero = placements[root].hero;
    let kind = match hero.map(|id| &body[id]) {
        None => FusionKind::Loop,
        Some(it) if matches!(it.op, Op::CustomCall(_)) => FusionKind::Custom,
        Some(it) if method(body, it) == Some(Method::Gemm) => FusionKind::Output,
        Some(_) => FusionKind::Input,
    };
    let mut fusion = Fusion::new(kind, module.add(fused));
    fusion.output_to_operand_aliasing.extend((0..in_place).map(|operand| OperandAlias {
        output: if body[root].shape.is_tuple() { ShapeIndex::from([operand]) } else { ShapeIndex::default() },
        operand,
        operand_index: ShapeIndex::default(),
    }));
    // Profiles and errors name a fusion after the operation that dominates it.
    let origin = &body[hero.unwrap_or(root)];
    (Instruction::new(Op::Fusion(Box::new(fusion)), operands, shape).named_after(origin), results)
}

/// How many of its first operands `it` needs as the fusion's first parameters. A routine finds all by their positions.
fn direct_operands(it: &Instruction) -> usize {
    if Routine::of(&it.op).is_some() { it.operands.len() } else { updated_operands(it) }
}
