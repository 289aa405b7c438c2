//! Runs the simplifications over a whole module, until loops and conditionals stop improving.

use rustc_hash::{FxHashMap, FxHashSet};
use xlava_hlo::{Computation, ComputationId, InstructionId, InstructionMap, Module, Op};

use super::graph::{Context, Graph, meaning};
use super::{conditionals, loops, simplify};

/// A fact crosses one level of loops or conditionals in a round. Stopping early loses only speed.
const MAX_ROUNDS: usize = 16;

/// Simplifies a canonical module, keeping it canonical, and does all that [`normalize`] does.
///
/// No result changes by a bit, except through the order of a sum, the payload of a NaN, or a folded constant or
/// `1 - x²` being more accurate than a device would make it.
pub(crate) fn optimize(module: &mut Module) {
    run(module, true);
}

/// Makes only the changes that later stages rely on. Afterwards, but for ops with side effects and custom calls:
///
/// - An empty array is a constant or a parameter, and no op but `tuple` uses one.
/// - No `get-tuple-element` reads a `tuple`, and there is no dead code.
/// - A constant with dimensions is not the same in all its elements.
/// - The `dimensions` of a `broadcast` or a `reduce` ascend.
/// - Names are unique.
pub(crate) fn normalize(module: &mut Module) {
    run(module, false);
}

fn run(module: &mut Module, optimizes: bool) {
    let (has_side_effect, folding_budget) = (Box::new(module.side_effects()), simplify::FOLDING_BUDGET);
    let mut context = Context { module: std::mem::take(module), has_side_effect, optimizes, folding_budget };
    for _ in 0..MAX_ROUNDS {
        let mut again = false;
        for id in context.module.post_order() {
            again |= rebuild(&mut context, id);
        }
        again |= merge_functions(&mut context.module);
        context.module.remove_dead_computations();
        context.has_side_effect = Box::new(context.module.side_effects());
        if !again {
            break;
        }
    }
    *module = context.module;
    module.make_names_unique();
}

fn is_control_flow(op: &Op) -> bool {
    matches!(op, Op::While { .. } | Op::Conditional { .. })
}

/// Passes one computation through a graph, and tells whether its control flow could gain from another round.
fn rebuild(context: &mut Context, id: ComputationId) -> bool {
    let old = std::mem::take(&mut context.module[id]);
    let used = used_elements(&old);
    let mut graph = Graph::new(context, &old.name);
    let mut improved = false;
    let nodes = graph.copy(&old, |graph, id, operands| {
        let node = match &old[id].op {
            _ if !graph.context.optimizes => None,
            &Op::While { condition, body, trip_count } => {
                loops::improve(graph, loops::Loop { condition, body, trip_count }, operands[0], &used[id])
            }
            Op::Conditional { branches } => conditionals::improve(graph, branches, operands, &used[id]),
            _ => None,
        };
        improved |= node.is_some();
        node
    });
    let new = graph.finish(nodes[old.root()]);
    // What has gone may have been the last user of a loop's or a conditional's result.
    let lost_users = new.len() != old.len() && new.instructions().iter().any(|it| is_control_flow(&it.op));
    context.module[id] = new;
    improved || lost_users
}

/// For each loop or conditional that gives a tuple, which of its elements are read.
fn used_elements(computation: &Computation) -> InstructionMap<Vec<bool>> {
    let mut used = InstructionMap::<Vec<bool>>::default();
    for (id, instruction) in computation.iter() {
        let elements = instruction.shape.as_tuple().filter(|_| is_control_flow(&instruction.op));
        used.push(vec![id == computation.root(); elements.map_or(0, <[_]>::len)]);
        for &operand in &instruction.operands {
            match instruction.op {
                Op::GetTupleElement(index) if !used[operand].is_empty() => used[operand][index] = true,
                _ => used[operand].fill(true),
            }
        }
    }
    used
}

/// Makes ops share equal reducers and comparators, and tells whether that has made any two ops equal.
fn merge_functions(module: &mut Module) -> bool {
    let mut made_twins = false;
    let mut first = FxHashMap::default();
    let mut replacements: Vec<(ComputationId, InstructionId, Op)> = Vec::new();
    let mut merged = FxHashMap::default();
    for id in module.post_order() {
        let mut seen = FxHashSet::default();
        for (position, instruction) in module[id].iter() {
            if is_control_flow(&instruction.op) || instruction.op.called().is_empty() {
                continue;
            }
            let mut op = instruction.op.clone();
            op.map_called(|callee| {
                *merged.entry(callee).or_insert_with(|| {
                    let instructions: Vec<_> = module[callee].instructions().iter().map(meaning).collect();
                    *first.entry((instructions, module[callee].root())).or_insert(callee)
                })
            });
            let has_twin = !seen.insert((op.clone(), &instruction.operands));
            made_twins |= has_twin && !op.has_side_effect();
            replacements.push((id, position, op));
        }
    }
    replacements.into_iter().for_each(|(id, position, op)| module[id][position].op = op);
    made_twins
}
